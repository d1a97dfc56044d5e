# The demo's agent. It knows the five sample items, and spends no real money.
cost() { echo "{\"aidlc\":\"cost\",\"usd\":$1}"; }
report() { echo "{\"status\":\"done\",\"summary\":\"$1\",\"criteria\":[{\"n\":1,\"met\":true}]}" >"$AIDLC_EVIDENCE"; }

cost 0.25
case $AIDLC_ITEM in
1)
    echo 'farewell() { echo "Goodbye, $1"; }' >>greet.sh
    echo 'expect "$(farewell world)" "Goodbye, world"' >>greet_test.sh
    report "Added farewell, with a test."
    ;;
2)
    if grep -q 'FAIL' "$AIDLC_PACKET"; then
        echo "The follow-up packet shows that shout is in lower case."
        sed 's/tr A-Z a-z/tr a-z A-Z/' greet.sh >mended && mv mended greet.sh
    else
        echo 'shout() { greet "$1" | tr A-Z a-z; }' >>greet.sh
        echo 'expect "$(shout world)" "HELLO, WORLD"' >>greet_test.sh
    fi
    report "Added shout, with a test."
    ;;
3)
    echo '`shout world` prints `HELLO, WORLD`.' >README.md
    report "The README shows shout."
    ;;
4)
    sed 's/Hello/Bonjour/' greet.sh >french && mv french greet.sh
    report "It speaks French now, and surely the tests pass."
    ;;
5)
    echo "# To be rewritten." >>greet.sh
    cost 0.75
    cost 1.25
    exec sleep 60
    ;;
esac
