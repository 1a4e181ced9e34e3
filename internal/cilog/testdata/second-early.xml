<?xml version="1.0" encoding="UTF-8"?>
  <testsuites tests="4" disabled="0" errors="1" failures="2" time="0.011427232">
      <testsuite name="Shop - all of it" package="/home/runner/work/shop/shop/second" tests="4" disabled="0" skipped="0" errors="1" failures="2" time="0.011427232" timestamp="2026-12-29T09:03:10">
          <properties>
              <property name="SuiteSucceeded" value="false"></property>
              <property name="SuiteHasProgrammaticFocus" value="false"></property>
              <property name="SpecialSuiteFailureReason" value=""></property>
              <property name="SuiteLabels" value="[]"></property>
              <property name="RandomSeed" value="1798534990"></property>
              <property name="RandomizeAllSpecs" value="false"></property>
              <property name="LabelFilter" value=""></property>
              <property name="FocusStrings" value=""></property>
              <property name="SkipStrings" value=""></property>
              <property name="FocusFiles" value=""></property>
              <property name="SkipFiles" value=""></property>
              <property name="FailOnPending" value="false"></property>
              <property name="FailFast" value="false"></property>
              <property name="FlakeAttempts" value="0"></property>
              <property name="EmitSpecProgress" value="false"></property>
              <property name="DryRun" value="false"></property>
              <property name="ParallelTotal" value="1"></property>
              <property name="OutputInterceptorMode" value=""></property>
          </properties>
          <testcase name="[It] An order passes" classname="Shop - all of it" status="passed" time="3.8953e-05"></testcase>
          <testcase name="[It] An order when it is paid [twice] ships [slow, money]" classname="Shop - all of it" status="failed" time="0.010665873">
              <failure message="Timed out after 0.010s.&#xA;Expected&#xA;    &lt;string&gt;: Open&#xA;to equal&#xA;    &lt;string&gt;: Shipped" type="failed">/home/runner/work/shop/shop/second/second_test.go:25&#xA;example.com/shop/second.init.func1.2.1()&#xA;&#x9;/home/runner/work/shop/shop/second/second_test.go:25 +0x111</failure>
              <system-out>&#xA;Report Entries:&#xA;By Step&#xA;/home/runner/work/shop/shop/second/second_test.go:21&#xA;2026-12-29T09:03:10.376975947Z&#xA;&amp;{Text:waiting Duration:0s}&#xA;</system-out>
              <system-err>STEP: waiting 12/29/26 09:03:10.376&#xA;a controller logs at /src/a.go:1&#xA;</system-err>
          </testcase>
          <testcase name="[It] An order with no stock waits" classname="Shop - all of it" status="failed" time="0.000195236">
              <failure message="Expected&#xA;    &lt;int&gt;: 0&#xA;to equal&#xA;    &lt;int&gt;: 1" type="failed">/home/runner/work/shop/shop/second/second_test.go:31&#xA;example.com/shop/second.init.func1.3.1()&#xA;&#x9;/home/runner/work/shop/shop/second/second_test.go:31 +0x74</failure>
          </testcase>
          <testcase name="[It] An order panics" classname="Shop - all of it" status="panicked" time="8.7244e-05">
              <error message="runtime error: index out of range [1] with length 0" type="panicked">/opt/go/src/runtime/panic.go:236&#xA;example.com/shop/second.init.func1.4()&#xA;&#x9;/home/runner/work/shop/shop/second/second_test.go:38 +0x9</error>
          </testcase>
      </testsuite>
  </testsuites>