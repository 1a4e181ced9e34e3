package woven

import (
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/probe/points"
)

// This file makes a finding's one stall, tells what overtakes it, and enforces the opposite order.

func (p *part) stallExactly(s *slowed, g *points.Passage) {
	p.mu.Lock()
	now, each := time.Now(), s.Exact.Each
	switch {
	case now.Before(s.until) && s.Exact.Together:
	case each > 0 && s.spent+each <= s.Stall:
		s.stall(now, each)
	case each == 0 && s.stalls == 0 && g.N == s.Exact.N:
		s.stall(now, s.Stall)
	default:
		p.mu.Unlock()
		return
	}
	for _, r := range s.witness.before {
		if r.Limit == 0 || r.Start.Add(r.Limit).After(now) {
			p.probe.Write(r)
		}
	}
	s.witness.before = nil
	p.sitOut(s, g)
}

// witness tells of what goes on during a stall.
type witness struct {
	// before has the statement that the test is in, and then the timers that may run out during a stall.
	before []*probe.Record
	// told counts the records of each spot, and others those of all goroutines but the test's.
	told   map[probe.Spot]int
	others int
}

// mostOthers bounds those, and mostTimers the timers that are remembered.
const mostOthers, mostTimers = 200, 20

// bearsOn reports whether a goroutine works for a slowed test, or for one that shares its time.
func (p *part) bearsOn(s *slowed, g *points.Passage) bool {
	return g.Test == s.test || p.overlapping[g.Test] || time.Now().Before(s.until) || strings.HasPrefix(g.Test, s.test+"/")
}

func (p *part) observe(s *slowed, g *points.Passage) {
	w, byTest := &s.witness, g.Family == call.ByTest
	stalled := time.Now().Before(s.until)
	isSlow := g.Test == s.test && g.Family == s.family() && (!stalled || s.Exact.Together)
	// A test can be made to wait only between its own statements.
	if isSlow || byTest && !g.InTestFile || !p.bearsOn(s, g) {
		return
	}
	switch {
	case !stalled && byTest && g.Test == s.test && !p.probe.Waits(g.Test):
		if len(w.before) == 0 || w.before[0].Limit > 0 {
			w.before = append([]*probe.Record{nil}, w.before...)
		}
		w.before[0] = g.Record(probe.Passed, Name)
	case !stalled, w.told[g.Spot] > 1, !byTest && w.others >= mostOthers, byTest && p.probe.Waits(g.Test):
	default:
		if w.told == nil {
			w.told = map[probe.Spot]int{}
		}
		w.told[g.Spot]++
		if !byTest {
			w.others++
		}
		p.probe.Write(g.Record(probe.Passed, Name))
	}
}

// extension is what a timer gets on top.
const extension = 10 * time.Second

func (p *part) timeout(g *points.Passage, limit time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.exact {
		if longer := s.Exact.Longer; longer != nil && *longer == g.Spot && p.bearsOn(s, g) {
			p.probe.Write(&probe.Record{What: probe.Stopped, Start: time.Now(), End: time.Now(), During: s.test})
			return limit + extension
		}
		if limit <= 0 || limit > 2*s.Stall || !p.bearsOn(s, g) {
			continue
		}
		r := g.Record(probe.Passed, Name)
		r.Limit = limit
		if r.Start.Before(s.until) {
			p.probe.Write(r)
		} else if w := &s.witness; len(w.before) < mostTimers {
			w.before = append(w.before, r)
		}
	}
	return limit
}

const (
	// A stop is given up if the stall hasn't begun after so long.
	longestToBegin = time.Second
	// rest is how long nothing must have moved after the stall. Beside a goroutine that never rests, longestRest will do.
	rest, longestRest = 50 * time.Millisecond, 500 * time.Millisecond
)

// stop returns at once unless a passage is the one that a test's Stop names.
func (p *part) stop(s *slowed, g *points.Passage) {
	stop := s.Exact.Stop
	if stop == nil || stop.Test != g.Test || stop.Spot != g.Spot {
		return
	}
	p.mu.Lock()
	stalled := time.Now().Before(s.until)
	p.mu.Unlock()
	isSibling := g.Test == s.test && g.Family == s.family()
	if isSibling && !stalled || !isSibling && stop.N != g.N {
		return
	}
	r := &probe.Record{What: probe.Stopped, Start: time.Now(), End: time.Now(), During: s.test}
	if stop.Sham {
		p.probe.Write(r)
		return
	}
	select {
	case <-s.begun:
		p.probe.Write(r) // The run may end before the stop does.
		s.turn.Lock()
		defer s.turn.Unlock()
		p.awaitRest(s)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.moved = time.Now()
	case <-time.After(longestToBegin):
	}
}

func (p *part) awaitRest(s *slowed) {
	for {
		p.mu.Lock()
		asleep, sinceStall, sinceMove := s.asleep > 0, time.Since(s.woke), time.Since(p.moved)
		p.mu.Unlock()
		if !asleep && (sinceStall > longestRest || min(sinceStall, sinceMove) > rest && !probe.Computing()) {
			return
		}
		time.Sleep(rest / 10)
	}
}
