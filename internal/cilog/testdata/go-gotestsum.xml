<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="8" failures="5" errors="0" time="0.016392">
	<testsuite tests="8" failures="5" skipped="1" time="0.016000" name="example.com/shop/plain" timestamp="2026-12-29T09:02:55Z">
		<properties>
			<property name="go.version" value="go1.26.8 linux/amd64"></property>
		</properties>
		<testcase classname="example.com/shop/plain" name="TestCart/takes_an_item_(twice)" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestCart/takes_an_item_(twice)&#xA;    plain_test.go:25: adding&#xA;    plain_test.go:27: Operation cannot be fulfilled on carts &#34;a&#34;: the object has been modified; please apply your changes to the latest version and try again&#xA;--- FAIL: TestCart/takes_an_item_(twice) (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/plain" name="TestCart" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestCart&#xA;    plain_test.go:20: setting up&#xA;    plain_test.go:30: done&#xA;--- FAIL: TestCart (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/plain" name="TestHelper" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestHelper&#xA;    check.go:8: the phase is Pending&#xA;--- FAIL: TestHelper (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/plain" name="TestTestify" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestTestify&#xA;=== PAUSE TestTestify&#xA;=== CONT  TestTestify&#xA;    plain_test.go:44: &#xA;        &#x9;Error Trace:&#x9;/home/runner/work/shop/shop/plain/plain_test.go:44&#xA;        &#x9;Error:      &#x9;Not equal: &#xA;        &#x9;            &#x9;expected: &#34;paid&#34;&#xA;        &#x9;            &#x9;actual  : &#34;open&#34;&#xA;        &#x9;            &#x9;&#xA;        &#x9;            &#x9;Diff:&#xA;        &#x9;            &#x9;--- Expected&#xA;        &#x9;            &#x9;+++ Actual&#xA;        &#x9;            &#x9;@@ -1 +1 @@&#xA;        &#x9;            &#x9;-paid&#xA;        &#x9;            &#x9;+open&#xA;        &#x9;Test:       &#x9;TestTestify&#xA;    plain_test.go:45: afterwards&#xA;--- FAIL: TestTestify (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/plain" name="TestGomega" time="0.010000">
			<failure message="Failed" type="">=== RUN   TestGomega&#xA;=== PAUSE TestGomega&#xA;=== CONT  TestGomega&#xA;    plain_test.go:39: &#xA;        Timed out after 0.010s.&#xA;        Expected&#xA;            &lt;int&gt;: 1&#xA;        to equal&#xA;            &lt;int&gt;: 2&#xA;--- FAIL: TestGomega (0.01s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/plain" name="TestZPanics" time="0.000000">
			<skipped message="=== RUN   TestZPanics&#xA;    plain_test.go:54: &#xA;--- SKIP: TestZPanics (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="example.com/shop/plain" name="TestPasses" time="0.000000"></testcase>
		<testcase classname="example.com/shop/plain" name="TestCart/is_empty" time="0.000000"></testcase>
	</testsuite>
</testsuites>