// Package faulttest lets a fault's tests hunt a scripted suite, and send requests past the fault's own code.
package faulttest

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/probe/tap"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

// Test is one of a scripted suite. It returns what becomes of it under an order, after some others.
type Test func(order probe.Order, before trace.Outcomes) trace.Outcome

// Failing returns the outcome with a failure.
func Failing(o trace.Outcome) trace.Outcome {
	o.Failure = &gotest.Failure{Location: o.Test + ".go:1", Message: "wrong"}
	return o
}

// Hunted is a suite whose fault has nothing more to ask.
type Hunted struct {
	fault.Suite
	fault.Review
}

// Hunt makes three controls, and then the runs that a fault asks for, one at a time.
func Hunt(f fault.Fault, tests ...Test) Hunted {
	const controls, mostRuns = 3, 100
	never, named := func(experiment.Answer) bool { return false }, map[string]Test{}
	h := Hunted{Suite: fault.Suite{
		Code: source.New(&gotest.Module{}), History: &experiment.History{}, Faults: []fault.Fault{f}, MaxDelay: 300 * time.Millisecond, HasTimeToSpare: true,
		PassesOver: never, Accepted: never, IgnoredWrite: func(string) string { return "" },
		SeeksWrite: func(string) bool { return true }, HasBrokenRetry: func(string) bool { return false },
		TraceOf: func(experiment.Answer) (*trace.Run, error) { return &trace.Run{}, nil },
	}}
	var usual []string
	for _, test := range tests {
		name := test(probe.Order{}, nil).Test
		named[name], usual = test, append(usual, name)
	}
	for runs := 0; runs < controls || len(h.Questions) > 0 && runs < mostRuns; runs++ {
		t := &experiment.Trial{First: runs < controls}
		if !t.First {
			t.Asked = h.History.Pack(h.Questions, nil, false)
		}
		sequence := usual
		if t.Sequence() != nil {
			sequence = t.Sequence()
		}
		for _, name := range sequence {
			t.Outcomes = append(t.Outcomes, named[name](experiment.OrdersOf(t.Asked)[name], t.Outcomes))
		}
		h.History.Add(t)
		h.Review = fault.Review{}
		f.Review(h.Suite, &h.Review)
	}
	return h
}

// Findings returns the confirmed cases, as their fault describes them.
func (h Hunted) Findings() (drafts []fault.Draft, err error) {
	for _, c := range h.Cases {
		if c.Verdict != experiment.Confirmed {
			continue
		}
		d := fault.Draft{
			Finding: result.Finding{Test: c.Seen.Test, Diagnosis: &result.Diagnosis{}},
			Recipe:  fault.Recipe{Orders: c.Intervention.Orders, Sequence: c.Intervention.Sequence, Test: c.Intervention.Test},
		}
		err = errors.Join(err, h.Faults[0].Describe(h.Suite, c, &d))
		drafts = append(drafts, d)
	}
	return drafts, err
}

// Late returns a test that fails if one thing, of two at a point, is held.
func Late(at probe.Point, needed probe.Scope) Test {
	return func(order probe.Order, _ trace.Outcomes) trace.Outcome {
		o := trace.Outcome{Test: "late", Holdable: trace.Holdable{at}}
		for _, scope := range []probe.Scope{{Resource: "other", Path: "other.go:1"}, needed} {
			if _, held := order.Rank(scope); held && order.At.Covers(at) {
				o.Holds = append(o.Holds, trace.Hold{Scope: scope, At: at, From: o.Test, Stall: 95 * time.Millisecond})
			}
		}
		// A pause of no length is the sham of a pause in a wait.
		if order.Stall > time.Nanosecond && slices.ContainsFunc(o.Holds, func(h trace.Hold) bool { return h.Scope == needed }) {
			return Failing(o)
		}
		return o
	}
}

// Server answers requests in place of a real one.
type Server func(*http.Request) (code int, body io.Reader)

// RoundTrip implements http.RoundTripper.
func (s Server) RoundTrip(r *http.Request) (*http.Response, error) {
	code, body := s(r)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(body)}, nil
}

// Tap returns a transport to the server, with a fault's part in it and one order for all that happens.
func (s Server) Tap(part func(*probe.Probe) tap.Part, order probe.Order) http.RoundTripper {
	p := probe.New(probe.Plan{ModuleDir: "/none", ModulePath: "none", AnyHost: true, Orders: map[string]probe.Order{"": order}}, io.Discard)
	return tap.New(p, part(p)).Wrap(s)
}

// Send makes a request of a transport. If that is to be a controller's, it is made from another goroutine.
func Send(transport http.RoundTripper, caller, method, path, body string) (*http.Response, error) {
	r, err := http.NewRequest(method, "https://127.0.0.1:1"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if caller == call.ByTest {
		return transport.RoundTrip(r)
	}
	var response *http.Response
	var sent sync.WaitGroup
	sent.Go(func() { response, err = transport.RoundTrip(r) })
	sent.Wait()
	return response, err
}
