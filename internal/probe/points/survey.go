package points

import (
	"sync"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
)

// survey tells of the points that each test reaches. It does most of its work later and on another goroutine, so that a
// run with no fault keeps its timing.
type survey struct {
	probe *probe.Probe

	mu      sync.Mutex
	pending []sighting

	flushing sync.Mutex
	told     map[place]bool
}

// flushedWithin is well within the time that a run goes on after its last test.
const flushedWithin = 50 * time.Millisecond

func (s *survey) add(seen sighting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		time.AfterFunc(flushedWithin, s.flush)
	}
	s.pending = append(s.pending, seen)
}

func (s *survey) flush() {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	pending := s.pending
	s.pending = nil
	s.mu.Unlock()
	for _, seen := range pending {
		g := seen.passage(&s.probe.Plan)
		first := place{test: g.Test, kind: g.kind}
		switch {
		case g.kind == probe.AtReading && g.Family != call.ByTest:
			continue
		case g.kind == probe.AtStep && s.probe.Plan.Survey == probe.SurveySteps:
			first.Spot = g.Spot
		case g.kind == probe.AtStep:
			first.Family = g.Family
		}
		if !s.told[first] {
			s.told[first] = true
			s.probe.Write(g.Record(probe.Reached, ""))
		}
	}
}
