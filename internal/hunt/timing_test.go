package hunt

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/stress"
)

// A spec fails when its resource lags by at least that much, and then fails the next too.
type laggable struct {
	name, resource string
	least          time.Duration
}

var laggables = []laggable{{"sound", "", 0}, {"touchy", "pods", 8 * time.Millisecond}, {"after it", "", 0}, {"patient", "jobs", 200 * time.Millisecond}, {"last", "", 0}}

// laggingSuite plays the laggables in order. With probability noise a spec fails by itself.
type laggingSuite struct {
	seed  uint64
	noise float64

	mu     sync.Mutex
	played map[string]uint64
}

func (s *laggingSuite) trial(_ context.Context, o order, enough func(*trace) bool) (*trace, error) {
	var delay fault.Delay
	if o.delay != nil {
		delay = *o.delay
	}
	s.mu.Lock()
	key := fmt.Sprint(delay, o.rank)
	s.played[key]++
	random := rand.New(rand.NewPCG(s.seed, s.played[key]<<32|uint64(crc32.ChecksumIEEE([]byte(key)))))
	s.mu.Unlock()

	t, clock, broken := &trace{order: o}, time.Now(), false
	now := func() time.Time { clock = clock.Add(time.Millisecond); return clock }
	for _, spec := range laggables {
		test, lagged := gotest.Test{Name: spec.name, Declared: "a_test.go:1"}, false
		t.events = append(t.events, gotest.Event{At: now(), Test: test, Begins: true})
		t.records = append(t.records, &fault.Record{Start: now(), End: now(), Request: fault.Request{Verb: fault.Create, Caller: fault.ByTest}, During: spec.name})
		for _, scope := range delay.Scopes {
			if !slices.Contains(delay.Spared, spec.name) {
				t.records = append(t.records, &fault.Record{Start: now(), End: now(), Request: fault.Request{Verb: fault.Watch, Resource: scope.Resource}, Fault: delay.Kind})
				lagged = lagged || scope.Resource == spec.resource && delay.Length >= spec.least
			}
		}
		end := gotest.Event{At: now(), Test: test, Failed: true, Failure: &gotest.Failure{Test: test, Message: "failed"}}
		switch {
		case broken:
			end.Failure.Location = spec.name + ", by cascade"
		case random.Float64() < s.noise:
			end.Failure.Location = spec.name + ", by itself"
		case lagged:
			end.Failure.Location = spec.name
		default:
			end.Failed, end.Failure = false, nil
		}
		broken = end.Failed && !broken
		t.events = append(t.events, end)
		if so := *t; enough(&so) {
			return t, nil
		}
	}
	t.ended = true
	return t, nil
}

// confirmed returns the resource and least delay of each finding, by location.
func confirmed(t *testing.T, seed uint64, noise float64) map[string]string {
	known := make(chan struct{})
	close(known)
	s := &timing{
		suite: &suite{runner: &laggingSuite{seed: seed, noise: noise, played: map[string]uint64{}}, stall: time.Hour, far: time.Hour,
			natural: func(gotest.Failure) stress.Rate { return stress.Rate{Runs: controls} }}, // They saw none of the noise.
		tests: len(laggables), conflictsKnown: known, explained: func(lead) bool { return false }, found: func(*suspect) {},
		screens: []*screen{{Delay: fault.Delay{Kind: fault.LagWatch, Length: DefaultDelay, Scopes: []fault.Scope{
			{Resource: "pods"}, {Resource: "jobs"}, {Resource: "a"}, {Resource: "b"}, {Resource: "c"}, {Resource: "d"},
		}}}},
	}
	NewWithT(t).Expect(s.run(t.Context())).To(Succeed())
	found := map[string]string{}
	for _, known := range s.suspects {
		if known.proof != nil {
			found[known.event.Failure.Location] = fmt.Sprint(known.delay.Scopes[0].Resource, " ", len(known.delay.Scopes), " ", known.least)
		}
	}
	return found
}

func TestShrinking(t *testing.T) {
	NewWithT(t).Expect(confirmed(t, 0, 0)).To(Equal(map[string]string{"touchy": "pods 1 10ms", "patient": "jobs 1 300ms"}))
}

func TestShrinkingWithNoise(t *testing.T) {
	const seeds = 300
	right := 0
	for seed := range uint64(seeds) {
		for location := range confirmed(t, seed, 0.03) {
			if right++; location != "touchy" && location != "patient" {
				t.Errorf("seed %d: a false alarm at %q", seed, location)
			}
		}
	}
	if right < 2*seeds*85/100 {
		t.Errorf("only %d flakes of %d were found", right, 2*seeds)
	}
}

func TestLadder(t *testing.T) {
	for from, want := range map[time.Duration]string{DefaultDelay: "[100ms 30ms 10ms]", time.Second: "[300ms 100ms 30ms]", 10 * time.Millisecond: "[3ms]"} {
		NewWithT(t).Expect(fmt.Sprint(ladder(from))).To(Equal(want))
	}
}

func TestEachKindLagsBehindEachOther(t *testing.T) {
	var kinds []fault.Scope
	for n := range 40 {
		kinds = append(kinds, fault.Scope{Resource: fmt.Sprint(n)})
		groups := apart(kinds)
		if len(groups) > min(len(kinds), 10) {
			t.Errorf("%d kinds take %d trials", len(kinds), len(groups))
		}
		for _, a := range kinds {
			for _, b := range kinds {
				if !slices.ContainsFunc(groups, func(g []fault.Scope) bool { return slices.Contains(g, a) && (a == b || !slices.Contains(g, b)) }) {
					t.Fatalf("of %d kinds, %v is never behind %v", len(kinds), a, b)
				}
			}
		}
	}
}

func TestScopesAreSpreadWithinTheAllowance(t *testing.T) {
	a, b, c, d, e := fault.Scope{Path: "a"}, fault.Scope{Path: "b"}, fault.Scope{Path: "c"}, fault.Scope{Path: "d"}, fault.Scope{Path: "e"}
	NewWithT(t).Expect(spread([]burst{{a: 5, b: 1, c: 1, d: 1}, {e: 1}}, 2, 2)).To(Equal([][]fault.Scope{{a, e}, {b, c}, {d}}))
}
