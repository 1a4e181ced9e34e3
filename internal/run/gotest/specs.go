package gotest

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strings"
)

// specs is what is known of a Ginkgo suite after a run.
type specs struct {
	cases    []Case
	failures []Failure
	running  []Test // begun and never ended
	doubt    string
	reported bool
	dry      bool // the specs were only listed
}

// specEvent is a line that a reporter writes.
type specEvent struct {
	Event, Node, State, Name, Declared, Message, Panic, Location, Stack string
	Retried, Dry                                                        bool
	At                                                                  int64
}

func (e specEvent) skipped() bool { return e.State == "skipped" || e.State == "pending" || e.Dry }

// readSpecs takes the suite's final list if it is whole, and else the specs
// as they were reported one by one.
func readSpecs(r io.Reader, m *Module) specs {
	var streamed, final specs
	all := specs{reported: true}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		var e specEvent
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			continue // The last line of a killed process may be cut.
		}
		all.dry = all.dry || e.Dry
		test := Test{Name: e.Name, Declared: m.rel(e.Declared)}
		switch e.Event {
		case "begin":
			streamed.running = append(streamed.running, test)
		case "end":
			if i := slices.Index(streamed.running, test); i >= 0 {
				streamed.running = slices.Delete(streamed.running, i, i+1)
			}
			streamed.add(e, test, m)
		case "final":
			final.add(e, test, m)
		case "done":
			all.cases, all.failures = append(all.cases, final.cases...), append(all.failures, final.failures...)
			all.running = append(all.running, streamed.running...) // on a process that died
			streamed, final = specs{}, specs{}
		}
	}
	all.cases, all.failures = append(all.cases, streamed.cases...), append(all.failures, streamed.failures...)
	all.running = append(all.running, streamed.running...)
	seen := map[Test]bool{}
	for _, c := range all.cases {
		if seen[c.Test] {
			all.doubt = "specs that are made on one line with the same text count as one test"
		}
		seen[c.Test] = true
	}
	return all
}

var attemptPrefix = regexp.MustCompile(`^Failure recorded during attempt \d+:\n`)

func (s *specs) add(e specEvent, test Test, m *Module) {
	if e.skipped() {
		return
	}
	failed := e.State != "passed" || e.Retried
	f := Failure{Kind: Failed, Location: m.rel(e.Location), Message: attemptPrefix.ReplaceAllString(e.Message, "")}
	if e.Panic != "" {
		f.Kind, f.Message, f.Location = Panic, "panic: "+e.Panic, cmp.Or(m.firstFrame(e.Stack), f.Location)
	}
	f.Caller = m.callerIn(e.Stack, f.Location)
	switch {
	case strings.HasSuffix(e.Node, "BeforeSuite"):
		f.Kind = BeforeSuite
	case e.Node != "It":
		f.Kind = AfterSuite
	case e.State == "interrupted" && strings.Contains(e.Message, "Other Ginkgo Process"):
		return // It was stopped because of another spec, and never got its verdict.
	case e.State == "passed":
		f.Kind, f.Message = Retried, cmp.Or(f.Message, "passed only after a failed attempt")
	case e.State == "timedout":
		f.Kind = Timeout
	}
	if e.Node == "It" {
		f.Test = test
		s.cases = append(s.cases, Case{test, failed})
	}
	if failed {
		f.Message = clip(f.Message)
		s.failures = append(s.failures, f)
	}
}
