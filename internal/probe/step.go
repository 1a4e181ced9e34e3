package probe

import (
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/call"
)

// next returns the hold to release. That goes by rank, except that a write which has already been passed over
// goes before a later write to the same object. The later write then meets the change that it was made
// without.
func (s *scheduler) next() *hold {
	best := s.held[0]
	for _, h := range s.held {
		if h.rank < best.rank {
			best = h
		}
	}
	for _, h := range s.held {
		if h.writes < best.writes && h.record.Verb != call.Watch && sameObject(h.record.Request, best.record.Request) {
			return h
		}
	}
	return best
}

func sameObject(a, b call.Request) bool {
	return a.Name != "" && a.Name == b.Name && a.Namespace == b.Namespace && a.Qualified() == b.Qualified()
}

func (s *scheduler) tick() {
	now := s.lock()
	defer s.mu.Unlock()
	if s.stretch.delayed >= s.allowance() {
		s.releaseAll(now)
	}
	for len(s.held) > 0 && (s.clock-s.held[0].clock >= s.order.Stall || now.Sub(s.held[0].record.Start) >= s.order.Stall+longestHold) {
		s.release(now, s.held[0])
	}
	s.step(now)
	s.liftBarrier(now)
	s.cutHopeless(now)
}

// step makes a waiting test poll, or releases one thing if it has seen all there is to see.
func (s *scheduler) step(now time.Time) {
	w := s.stepped()
	if w == nil {
		polled := s.stretch.polled
		if len(s.held) > 0 && !polled.IsZero() && now.Sub(polled) >= quiet && s.traffic.settled(now, quiet) {
			s.release(now, s.next())
		}
		return
	}
	if !w.asleep() || len(s.held) == 0 && !w.owedPoll {
		return
	}
	calm := quiet
	if s.order.Only != nil && w.sort == movable && len(s.held) > 0 {
		calm = longQuiet // Few things are held, so each can be given more time.
	}
	if s.lingering != nil && s.traffic.changed.After(w.woken) {
		w.upToDate = false
	}
	switch {
	case s.order.Stills && len(s.held) > 0 && s.linger(w):
	case w.upToDate && s.linger(w):
	case w.upToDate:
		s.clock += calm - quiet
		s.release(now, s.next())
	case s.traffic.settled(now, calm):
		w.upToDate, w.owedPoll = true, false
		w.wake(now)
	}
}

// alone reports whether every hold has the same scope.
func (s *scheduler) alone() bool {
	return !slices.ContainsFunc(s.held, func(h *hold) bool { return h.record.Scope() != s.held[0].record.Scope() })
}

// linger reports whether to keep what is held, though all is quiet. With one scope left there
// is no order to reverse, so a schedule that Lingers uses up its stall instead, once in each test:
// a controller that is waiting on a timer then gets to run before it.
func (s *scheduler) linger(w *wait) bool {
	if s.lingering != nil {
		return true
	}
	first := s.held[0]
	if !s.order.Lingers || w.sort != movable || !s.alone() || s.lingered[first.turn] {
		return false
	}
	s.lingering = first
	s.lingered[first.turn] = true
	w.lingerings++
	return true
}
