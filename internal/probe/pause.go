package probe

import "time"

// pausesOfALine is how often one test pauses after the writes of one call path.
const pausesOfALine = 3

// afterWrite pauses the test, if its order says so, once a write of its own has landed.
func (s *scheduler) afterWrite(r *Record, cancel <-chan struct{}) {
	s.lock()
	_, wanted := s.wants(r)
	wanted = wanted && s.pauses[r.Scope()] < pausesOfALine
	s.mu.Unlock()
	if wanted {
		s.pause(r, cancel)
	}
}

// pause holds the test. A line's first pause takes the whole stall, since a controller may be waiting on a
// timer. Later pauses end when all is quiet, so that they don't add up in a loop.
func (s *scheduler) pause(r *Record, cancel <-chan struct{}) {
	began := s.lock()
	s.pauses[r.Scope()]++
	whole := s.pauses[r.Scope()] == 1
	stall := s.order.Stall
	held := s.begin(began, r)
	s.traffic.stepped = began
	s.paused, s.yielding = true, true
	s.mu.Unlock()

	for last, over := began, false; !over; {
		select {
		case <-cancel:
			over = true
		case <-time.After(schedulerTick):
		}
		now := s.lock()
		s.giveBack(now.Sub(last))
		last = now
		over = over || now.Sub(began) >= stall || !whole && s.traffic.settled(now, quiet)
		if over {
			// The stall that was really needed lasts until the last write that landed during the pause.
			held.Stall = min(max(s.traffic.changed.Sub(began), quiet), stall)
			held.Overtaken = &now
			s.end(now, held)
			s.paused = false
		}
		s.mu.Unlock()
	}
}
