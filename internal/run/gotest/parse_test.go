package gotest

import (
	"bytes"
	"go/parser"
	"go/token"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flakekit/flakekit/internal/run/proc"
)

// The CLI's scenarios run real suites. These are the streams that are hard to
// get from one on demand. A ^ stands for the marker.

func parse(output []byte, chunk int, end ending) Result {
	m := &Module{Path: "example.com/m", Dir: "/no such/module"}
	s := newStream(m)
	for part := range slices.Chunk(output, chunk) {
		_, _ = s.Write(part)
	}
	return judge(m, []*stream{s}, specs{}, end)
}

func marked(text string) []byte { return []byte(strings.ReplaceAll(text, "^", "\x16")) }

var streams = map[string]struct {
	output   string
	end      ending
	cases    []Case
	failures []Failure
}{
	"CRLF, -trimpath and an unfinished line": {
		"^=== RUN   TestA\r\n    example.com/m/a_test.go:5: bad\r\n        more\r\nhalf^--- FAIL: TestA (0.00s)\r\n^FAIL\r\n", ending{Exit: proc.Exit{Code: 1}},
		[]Case{{Test{Name: "TestA"}, true}}, []Failure{{Test{Name: "TestA"}, Failed, "a_test.go:5", "", "bad\nmore"}},
	},
	"an error after output with no newline": {
		"^=== RUN   TestA\nworking...    /no such/module/a_test.go:5: bad\n^--- FAIL: TestA (0.00s)\n^FAIL\n", ending{Exit: proc.Exit{Code: 1}},
		[]Case{{Test{Name: "TestA"}, true}}, []Failure{{Test{Name: "TestA"}, Failed, "a_test.go:5", "", "bad"}},
	},
	"killed with a test paused": {
		"^=== RUN   TestA\n^=== PAUSE TestA\n^=== RUN   TestB\nlast words", ending{Exit: proc.Exit{Code: -1, Status: "signal: killed"}},
		[]Case{{Test{Name: "TestB"}, true}}, []Failure{{Test{Name: "TestB"}, BadExit, "", "", "signal: killed in the middle of the test\nlast words"}},
	},
	"a crash among parallel tests": {
		"^=== RUN   TestA\n^=== PAUSE TestA\n^=== RUN   TestB\n^=== PAUSE TestB\n^=== CONT  TestA\n^=== CONT  TestB\n" +
			"fatal error: concurrent map writes\n\ngoroutine 9 [running]:\nlib.F()\n\t/no such/module/vendor/lib/f.go:1 +0x1\nm.TestA.func1()\n\t/no such/module/a_test.go:7 +0x1\n",
		ending{Exit: proc.Exit{Code: 2}},
		[]Case{{Test{Name: "TestA"}, true}}, []Failure{{Test{Name: "TestA"}, Panic, "a_test.go:7", "", "fatal error: concurrent map writes"}},
	},
	"a hang in TestMain": {
		"SIGQUIT: quit\n\ngoroutine 1 gp=0x1 [sleep]:\nm.TestMain()\n\t/no such/module/a_test.go:3 +0x1 fp=0x2\nmain.main()\n", ending{proc.Exit{Code: 2}, time.Minute},
		nil, []Failure{{Test{}, Timeout, "a_test.go:3", "", "still running after 1m0s"}},
	},
	"a test that runs twice": {
		"^=== RUN   TestA\n^--- FAIL: TestA (0.00s)\n^=== RUN   TestA\n^--- PASS: TestA (0.00s)\n^FAIL\n", ending{Exit: proc.Exit{Code: 1}},
		[]Case{{Test{Name: "TestA"}, true}}, []Failure{{Test{Name: "TestA"}, Failed, "", "", "failed without a message"}},
	},
}

func TestStreams(t *testing.T) {
	for name, c := range streams {
		if r := parse(marked(c.output), 7, c.end); !reflect.DeepEqual(r.Cases, c.cases) || !reflect.DeepEqual(r.Failures, c.failures) {
			t.Errorf("%s:\n%+v\n%+v", name, r.Cases, r.Failures)
		}
	}
}

func FuzzStream(f *testing.F) {
	for _, c := range streams {
		f.Add(marked(c.output), uint8(3), c.end.Code)
	}
	f.Fuzz(func(t *testing.T, output []byte, chunk uint8, code int) {
		end := ending{Exit: proc.Exit{Code: code}}
		r := parse(output, 1+int(chunk), end)
		if whole := parse(output, 1+len(output), end); !reflect.DeepEqual(r, whole) {
			t.Errorf("the size of reads changed the result:\n%+v\n%+v", r, whole)
		}
		failed := slices.ContainsFunc(r.Cases, func(c Case) bool { return c.Failed })
		if (code != 0 || failed) && len(r.Failures) == 0 && r.Usage == "" {
			t.Error("a failed run came out as a pass")
		}
		if !bytes.Contains(output, []byte{marker}) && len(r.Cases) > 0 {
			t.Errorf("plain output made up the tests %v", r.Cases)
		}
	})
}

// From Go 1.27, an error is marked, and the marks in a test's own log are escaped.
func TestMarkedErrors(t *testing.T) {
	output := "^=== RUN   TestA\nhalf\x0f    example.com/m/a_test.go:5: \x1b\x1b[1mbad\x1b\x1b[0m \x1b^--- PASS: TestA (0s)\n        more\x0e\n" +
		"    example.com/m/a_test.go:6: only a log\n^--- FAIL: TestA (0.00s)\n^FAIL\n"
	var plain bytes.Buffer
	_, _ = (&unescaper{w: &plain}).Write(marked(output))
	want := []Failure{{Test{Name: "TestA"}, Failed, "a_test.go:5", "", "bad --- PASS: TestA (0s)\nmore"}}
	if r := parse(plain.Bytes(), 7, ending{Exit: proc.Exit{Code: 1}}); !reflect.DeepEqual(r.Failures, want) {
		t.Errorf("got %+v", r.Failures)
	}
	for version, want := range map[string]bool{"go1.26.8": false, "go1.27rc1": true, "go1.27.3 X:nodwarf5": true, "devel go1.28-abcdef Tue": true, "": false} {
		if got := (Toolchain{GOVERSION: version}).escapesMarks(); got != want {
			t.Errorf("%q escapes marks: %v", version, got)
		}
	}
}

func FuzzUnescape(f *testing.F) {
	f.Add("a\x1b[1m\x16\x0f\x0e\x1b", uint8(1))
	f.Fuzz(func(t *testing.T, logged string, chunk uint8) {
		escaped := strings.NewReplacer("\x1b", "\x1b\x1b", "\x16", "\x1b\x16", "\x0f", "\x1b\x0f", "\x0e", "\x1b\x0e").Replace(logged)
		var got strings.Builder
		u := &unescaper{w: &got}
		for part := range slices.Chunk([]byte(escaped), 1+int(chunk)) {
			_, _ = u.Write(part)
		}
		if want := strings.NewReplacer("\x16", "", "\x0f", "", "\x0e", "").Replace(logged); got.String() != want {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	})
}

func FuzzSpecs(f *testing.F) {
	f.Add(`{"Event":"begin","Node":"It","Name":"a"}` + "\n" + `{"Event":"end","Node":"It","Name":"a","State":"panicked","Panic":"x"}` + "\n" + `{"Event":"fin`)
	f.Add(`{"Event":"final","Node":"It","State":"passed","Retried":true}` + "\n" + `{"Event":"done"}`)
	f.Fuzz(func(t *testing.T, events string) {
		s := readSpecs(strings.NewReader(events), &Module{})
		for _, c := range s.cases {
			if c.Failed && !slices.ContainsFunc(s.failures, func(f Failure) bool { return f.Test == c.Test }) {
				t.Errorf("%v failed without a failure", c)
			}
		}
	})
}

func FuzzAddReporter(f *testing.F) {
	f.Add("package a\nimport . \"github.com/onsi/ginkgo\"\nfunc f() { RunSpecs(t,\n\"x\",\n) }")
	f.Add("package a\nimport g \"github.com/onsi/ginkgo\"\nvar _ = g.RunSpecsWithCustomReporters(t, x, y)")
	f.Fuzz(func(t *testing.T, source string) {
		if _, rewritten := addReporter([]byte(source)); rewritten != "" {
			if _, err := parser.ParseFile(token.NewFileSet(), "", rewritten, 0); err != nil || strings.Count(rewritten, "\n") != strings.Count(source, "\n") {
				t.Errorf("%v:\n%s", err, rewritten)
			}
		}
	})
}

func TestGistIgnoresOnlyNoise(t *testing.T) {
	gist := func(message string) string { return Failure{Message: message}.Gist() }
	if a, b := gist("Timed out after 3.001s.\n<*E | 0xc000a1>: pods \"web-x7k2p\" uid 7b7e9b29-959a-416d-ab7f-bfe16b8b988f [{a b}]"),
		gist("Timed out after 15.2s.\n<*E | 0xfe12>: pods \"web-bcdfg\" uid abcdefab-aaaa-416d-ab7f-bfe16b8b9881 [{c}]"); a != b {
		t.Errorf("%q and %q differ", a, b)
	}
	if gist(`pods "web" not found`) == gist(`pods "db" not found`) {
		t.Error("different messages are alike")
	}
}

func TestTroubleThatOnlyTheLogShows(t *testing.T) {
	r := Result{Failures: []Failure{{Message: "Timed out after 10s."}}, PortBusy: "ERROR listen tcp :8080: bind: address already in use"}
	if trouble, ok := r.Trouble(true, true); !ok || trouble.Port != 8080 {
		t.Errorf("got %+v", trouble)
	}
	for _, c := range [][2]bool{{false, true}, {true, false}} {
		if _, ok := r.Trouble(c[0], c[1]); ok {
			t.Errorf("trouble with company %v, trustLog %v", c[0], c[1])
		}
	}
	r = Result{Failures: []Failure{{Kind: BeforeSuite, Message: "Timed out"}}, serverSlow: "unable to start the controlplane"}
	if trouble, _ := r.Trouble(false, false); trouble.Cause != CauseControlPlane {
		t.Errorf("got %+v", trouble)
	}
}

func TestAFailureBeforeATakenPortIsReal(t *testing.T) {
	s := newStream(&Module{})
	s.tests.timeline = &Timeline{}
	_, _ = s.Write([]byte("\x16=== RUN   TestA\n    a_test.go:1: real\n\x16--- FAIL: TestA (0s)\n\x16=== RUN   TestB\nlisten tcp :8080: bind: address already in use\n"))
	if trouble, ok := s.tests.timeline.SoFar().Trouble(true, true); ok {
		t.Errorf("before TestB has failed: %+v", trouble)
	}
	_, _ = s.Write([]byte("    a_test.go:2: timed out\n\x16--- FAIL: TestB (0s)\n\x16FAIL\n"))
	final := judge(&Module{}, []*stream{s}, specs{}, ending{})
	for _, r := range []*Result{s.tests.timeline.SoFar(), &final} {
		if trouble, ok := r.Trouble(true, true); !ok || trouble.Before != 1 {
			t.Errorf("got %+v", trouble)
		}
	}
}

func TestASpecThatFailedLongBeforeATakenPortIsReal(t *testing.T) {
	s := newStream(&Module{})
	s.tests.timeline = &Timeline{}
	for _, ended := range []time.Time{time.Now().Add(-time.Hour), time.Now().Add(time.Hour)} {
		s.tests.timeline.add(Event{At: ended, Test: Test{"a spec", "a_test.go:1"}, Failure: &Failure{Message: "Timed out after 10s."}})
	}
	_, _ = s.Write([]byte("listen tcp :8080: bind: address already in use\n"))
	if trouble, ok := s.tests.timeline.SoFar().Trouble(true, true); !ok || trouble.Before != 1 {
		t.Errorf("got %+v", trouble)
	}
}

func TestAGoTestWhoseOutputIsReadLateStillComesBeforeTheSuite(t *testing.T) {
	s := newStream(&Module{})
	s.tests.timeline = &Timeline{events: []Event{{At: time.Now().Add(-time.Second), Test: Test{"a spec", "a_test.go:1"}}}}
	_, _ = s.Write(marked("^=== RUN   TestA\n^--- PASS: TestA (0s)\n^=== RUN   TestSuite\nRunning Suite: a\n^--- PASS: TestSuite (0s)\n"))
	var order []string
	for _, e := range s.tests.timeline.Events() {
		order = append(order, e.Test.Name)
	}
	if !slices.Equal(order, []string{"TestA", "a spec", "TestSuite"}) {
		t.Errorf("the order is %q", order)
	}
}

func TestAFailureInAHelperIsPlacedAtItsCallToo(t *testing.T) {
	const stack = "helpers.Expect()\n\t/m/helpers/h.go:7 +0x1d\nm.init.func1.1()\n\t/m/a_test.go:21 +0x2\nm.init.func1()\n\t/m/a_test.go:9 +0x3\n"
	m := &Module{Dir: "/m", Path: "example.com/m"}
	for location, want := range map[string]string{"helpers/h.go:7": "a_test.go:21", "a_test.go:21": ""} {
		if got := m.callerIn(stack, location); got != want {
			t.Errorf("a failure at %s has the caller %q, want %q", location, got, want)
		}
	}
}
