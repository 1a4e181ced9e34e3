<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="8" failures="5" skipped="1">
	<testsuite name="example.com/shop/plain" tests="8" failures="5" errors="0" id="0" hostname="runner" skipped="1" time="0.015" timestamp="2026-12-29T09:02:55Z">
		<testcase name="TestPasses" classname="example.com/shop/plain" time="0.000">
			<system-out><![CDATA[    plain_test.go:16: all is well]]></system-out>
		</testcase>
		<testcase name="TestCart" classname="example.com/shop/plain" time="0.000">
			<failure message="Failed"><![CDATA[    plain_test.go:20: setting up
    plain_test.go:30: done]]></failure>
		</testcase>
		<testcase name="TestCart/is_empty" classname="example.com/shop/plain" time="0.000">
			<system-out><![CDATA[    plain_test.go:22: nothing to do]]></system-out>
		</testcase>
		<testcase name="TestCart/takes_an_item_(twice)" classname="example.com/shop/plain" time="0.000">
			<failure message="Failed"><![CDATA[    plain_test.go:25: adding
    plain_test.go:27: Operation cannot be fulfilled on carts "a": the object has been modified; please apply your changes to the latest version and try again]]></failure>
		</testcase>
		<testcase name="TestGomega" classname="example.com/shop/plain" time="0.010">
			<failure message="Failed"><![CDATA[    plain_test.go:39: 
        Timed out after 0.010s.
        Expected
            <int>: 1
        to equal
            <int>: 2]]></failure>
		</testcase>
		<testcase name="TestZPanics" classname="example.com/shop/plain" time="0.000">
			<skipped message="Skipped"><![CDATA[    plain_test.go:54: ]]></skipped>
		</testcase>
		<testcase name="TestTestify" classname="example.com/shop/plain" time="0.000">
			<failure message="Failed"><![CDATA[    plain_test.go:44: 
        	Error Trace:	/home/runner/work/shop/shop/plain/plain_test.go:44
        	Error:      	Not equal: 
        	            	expected: "paid"
        	            	actual  : "open"
        	            	
        	            	Diff:
        	            	--- Expected
        	            	+++ Actual
        	            	@@ -1 +1 @@
        	            	-paid
        	            	+open
        	Test:       	TestTestify
    plain_test.go:45: afterwards]]></failure>
		</testcase>
		<testcase name="TestHelper" classname="example.com/shop/plain" time="0.000">
			<failure message="Failed"><![CDATA[    check.go:8: the phase is Pending]]></failure>
		</testcase>
		<system-out><![CDATA[-test.shuffle 3]]></system-out>
	</testsuite>
</testsuites>
