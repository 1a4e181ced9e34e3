<?xml version="1.0" encoding="UTF-8"?>
  <testsuites tests="4" disabled="0" errors="1" failures="2" time="0.011754515">
      <testsuite name="Shop - all of it" package="/home/runner/work/shop/shop/second" tests="4" disabled="0" skipped="0" errors="1" failures="2" time="0.011754515" timestamp="2026-12-29T09:02:57">
          <properties>
              <property name="SuiteSucceeded" value="false"></property>
              <property name="SuiteHasProgrammaticFocus" value="false"></property>
              <property name="SpecialSuiteFailureReason" value=""></property>
              <property name="SuiteLabels" value="[]"></property>
              <property name="SuiteSemVerConstraints" value="[]"></property>
              <property name="RandomSeed" value="1798534977"></property>
              <property name="RandomizeAllSpecs" value="false"></property>
              <property name="LabelFilter" value=""></property>
              <property name="SemVerFilter" value=""></property>
              <property name="FocusStrings" value=""></property>
              <property name="SkipStrings" value=""></property>
              <property name="FocusFiles" value=""></property>
              <property name="SkipFiles" value=""></property>
              <property name="FailOnPending" value="false"></property>
              <property name="FailOnEmpty" value="false"></property>
              <property name="FailFast" value="false"></property>
              <property name="FlakeAttempts" value="0"></property>
              <property name="DryRun" value="false"></property>
              <property name="ParallelTotal" value="1"></property>
              <property name="OutputInterceptorMode" value=""></property>
          </properties>
          <testcase name="[It] An order passes" classname="Shop - all of it" status="passed" time="5.1407e-05">
              <system-err>&gt; Enter [It] passes - /home/runner/work/shop/shop/second/second_test.go:17 @ 12/29/26 09:02:57.474&#xA;&lt; Exit [It] passes - /home/runner/work/shop/shop/second/second_test.go:17 @ 12/29/26 09:02:57.474 (0s)&#xA;</system-err>
          </testcase>
          <testcase name="[It] An order when it is paid [twice] ships [slow, money]" classname="Shop - all of it" status="failed" time="0.01091475">
              <failure message="Timed out after 0.010s.&#xA;Expected&#xA;    &lt;string&gt;: Open&#xA;to equal&#xA;    &lt;string&gt;: Shipped" type="failed">[FAILED] Timed out after 0.010s.&#xA;Expected&#xA;    &lt;string&gt;: Open&#xA;to equal&#xA;    &lt;string&gt;: Shipped&#xA;In [It] at: /home/runner/work/shop/shop/second/second_test.go:25 @ 12/29/26 09:02:57.485&#xA;</failure>
              <system-err>&gt; Enter [It] ships - /home/runner/work/shop/shop/second/second_test.go:20 @ 12/29/26 09:02:57.474&#xA;STEP: waiting - /home/runner/work/shop/shop/second/second_test.go:21 @ 12/29/26 09:02:57.474&#xA;a controller logs at /src/a.go:1&#xA;[FAILED] Timed out after 0.010s.&#xA;Expected&#xA;    &lt;string&gt;: Open&#xA;to equal&#xA;    &lt;string&gt;: Shipped&#xA;In [It] at: /home/runner/work/shop/shop/second/second_test.go:25 @ 12/29/26 09:02:57.485&#xA;&lt; Exit [It] ships - /home/runner/work/shop/shop/second/second_test.go:20 @ 12/29/26 09:02:57.485 (11ms)&#xA;</system-err>
          </testcase>
          <testcase name="[It] An order with no stock waits" classname="Shop - all of it" status="failed" time="0.000220664">
              <failure message="Expected&#xA;    &lt;int&gt;: 0&#xA;to equal&#xA;    &lt;int&gt;: 1" type="failed">[FAILED] Expected&#xA;    &lt;int&gt;: 0&#xA;to equal&#xA;    &lt;int&gt;: 1&#xA;In [BeforeEach] at: /home/runner/work/shop/shop/second/second_test.go:31 @ 12/29/26 09:02:57.485&#xA;</failure>
              <system-err>&gt; Enter [BeforeEach] with no stock - /home/runner/work/shop/shop/second/second_test.go:30 @ 12/29/26 09:02:57.485&#xA;[FAILED] Expected&#xA;    &lt;int&gt;: 0&#xA;to equal&#xA;    &lt;int&gt;: 1&#xA;In [BeforeEach] at: /home/runner/work/shop/shop/second/second_test.go:31 @ 12/29/26 09:02:57.485&#xA;&lt; Exit [BeforeEach] with no stock - /home/runner/work/shop/shop/second/second_test.go:30 @ 12/29/26 09:02:57.485 (0s)&#xA;</system-err>
          </testcase>
          <testcase name="[It] An order panics" classname="Shop - all of it" status="panicked" time="0.000109355">
              <error message="runtime error: index out of range [1] with length 0" type="panicked">[PANICKED] Test Panicked&#xA;In [It] at: /opt/go/src/runtime/panic.go:236 @ 12/29/26 09:02:57.486&#xA;&#xA;runtime error: index out of range [1] with length 0&#xA;&#xA;Full Stack Trace&#xA;  example.com/shop/second.init.func1.4()&#xA;  &#x9;/home/runner/work/shop/shop/second/second_test.go:38 +0x9&#xA;</error>
              <system-err>&gt; Enter [It] panics - /home/runner/work/shop/shop/second/second_test.go:36 @ 12/29/26 09:02:57.486&#xA;[PANICKED] Test Panicked&#xA;In [It] at: /opt/go/src/runtime/panic.go:236 @ 12/29/26 09:02:57.486&#xA;&#xA;runtime error: index out of range [1] with length 0&#xA;&#xA;Full Stack Trace&#xA;  example.com/shop/second.init.func1.4()&#xA;  &#x9;/home/runner/work/shop/shop/second/second_test.go:38 +0x9&#xA;&lt; Exit [It] panics - /home/runner/work/shop/shop/second/second_test.go:36 @ 12/29/26 09:02:57.486 (0s)&#xA;</system-err>
          </testcase>
      </testsuite>
  </testsuites>