package probe

import (
	"slices"
	"time"
)

// Wait is how the hook in a polling loop talks to the scheduler. The hooks spell the
// same interface out for themselves, so it must stay an alias.
type Wait = interface {
	// Steered reports whether the scheduler may do more than watch this wait.
	Steered() bool
	// Sleep is called between polls. The result fires when due does, or earlier.
	Sleep(due <-chan time.Time) <-chan time.Time
	// Deadline returns what takes the place of the wait's timeout, which may be nil.
	Deadline(due <-chan time.Time) <-chan time.Time
	// Again is called when a poll has succeeded. If it is true, that poll doesn't count.
	Again() bool
	End()
}

// The sorts of wait, as the hooks name them. Any other ends at a deadline that can't be moved.
const (
	movable = "movable"
	// lasting checks that something stays true, so the test isn't waiting for a change.
	lasting = "lasting"
	// vain looks at a value that can't change, so its first poll tells all.
	vain = "vain"
)

const (
	// A wait is hopeless when it has taken twice as long as usual, and this much more.
	hopelessAfter = 2 * time.Second
	// A controller may have put its next try off, so all must also have been idle for half the timeout, but for no
	// more than longestIdle. Beside one that is never idle, the wait gets longestOverrun.
	longestIdle, longestOverrun = 5 * time.Second, 15 * time.Second
)

// wait is a polling loop of the test's, such as an Eventually. The scheduler's mutex guards it.
type wait struct {
	s       *scheduler
	record  Record
	sort    string
	limit   time.Duration // 0 or less if unknown
	steered bool

	read, wrote bool
	sleeping    chan struct{} // closed to wake it; nil while it polls
	// upToDate says that it has polled since things last settled.
	upToDate   bool
	owedPoll   bool
	woken      time.Time
	lingerings int
	// givenBack is the time that the scheduler has used up, and that doesn't count against the wait's timeout.
	// credit is the part of givenBack that the deadline hasn't been moved by yet.
	givenBack, credit time.Duration
	cut, ended        chan struct{}
	// endMove is from beginMove.
	endMove func()
}

func (s *scheduler) beginWait(sort string, limit time.Duration, r Record) *wait {
	s.awaitBarrier(false)
	r.What = Waited
	endMove := s.beginMove(&r)
	now := s.lock()
	defer s.mu.Unlock()
	s.passDetour(&r)
	w := s.pushWait(now, sort, limit, r)
	w.endMove = endMove
	if more := s.order.Enforce.Extension; more.Path == r.Path() && sort == movable {
		w.givenBack, w.credit = more.By, more.By
	}
	return w
}

func (s *scheduler) pushWait(now time.Time, sort string, limit time.Duration, r Record) *wait {
	r.Start, r.Limit, r.Lasting = now, max(limit, 0), sort == lasting
	steered := len(s.orders) > 0 || slices.Contains(s.satOut[r.During], r.Path())
	w := &wait{s: s, record: r, sort: sort, limit: limit, steered: steered, cut: make(chan struct{}), ended: make(chan struct{})}
	if len(s.waits) == 0 {
		s.goOn(now)
	}
	s.waits = append(s.waits, w)
	return w
}

func (s *scheduler) popWait(now time.Time, w *wait) {
	close(w.ended)
	s.waits = slices.DeleteFunc(s.waits, func(other *wait) bool { return other == w })
	if len(s.waits) == 0 {
		s.goOn(now)
	}
	w.record.End = now
}

// stepped returns the wait that the test is in, if holds are released for it one by one, or else nil. A wait
// whose timeout is within the stall isn't stepped through: such a stall really would fail it.
func (s *scheduler) stepped() *wait {
	if len(s.waits) == 0 || s.order.NeverSteps {
		return nil
	}
	w := s.waits[len(s.waits)-1]
	if w.sort == lasting || w.limit > 0 && w.limit <= s.order.Stall && !s.order.AlwaysSteps {
		return nil
	}
	return w
}

func (s *scheduler) giveBack(d time.Duration) {
	for _, w := range s.waits {
		if w.sort == movable {
			w.givenBack += d
			w.credit += d
		}
	}
}

// cutHopeless cuts a wait, which is to end it early, if it has far overrun its usual time with nothing held.
// Once any test has failed, that is enough.
func (s *scheduler) cutHopeless(now time.Time) {
	if len(s.waits) == 0 || len(s.held) > 0 || s.usualWaits == nil {
		return
	}
	w := s.waits[len(s.waits)-1]
	if !w.steered || w.sort == lasting || w.record.Cut || w.record.What == Stopped || !w.asleep() {
		return
	}
	path := w.record.Path()
	usual, known := s.usualWaits[path]
	if !known {
		usual = s.longestUsual
	}
	foreseen := slices.Contains(s.satOut[w.record.During], path)
	overrun := now.Sub(w.record.Start) - w.givenBack - 2*usual
	if overrun < hopelessAfter || s.order.Patient && !s.failed && !foreseen {
		return
	}
	idle := min(now.Sub(s.traffic.changed), now.Sub(w.record.Start))
	if s.anyFailed && !s.order.Patient || s.failed || overrun >= longestOverrun || idle >= max(hopelessAfter, min(w.limit/2, longestIdle)) {
		w.record.Cut, w.record.Foreseen = true, foreseen
		close(w.cut)
	}
}

func (w *wait) asleep() bool { return w.sleeping != nil }

func (w *wait) wake(now time.Time) {
	w.woken = now
	close(w.sleeping)
	w.sleeping = nil
}

func (w *wait) Steered() bool { return w.steered }

func (w *wait) Sleep(due <-chan time.Time) <-chan time.Time {
	if w.sort == vain {
		w.s.lock()
		defer w.s.mu.Unlock()
		w.record.Cut, w.record.Foreseen = true, true
		return nil
	}
	if !w.steered {
		return due
	}
	now := w.s.lock()
	woken, poll := make(chan struct{}), make(chan time.Time, 1)
	w.sleeping = woken
	if w.s.traffic.stepped.Before(w.record.Start) {
		w.s.traffic.stepped = now
	}
	w.s.mu.Unlock()
	go func() {
		for due := due; ; due = time.After(schedulerTick) {
			select {
			case <-due:
			case <-woken:
			case <-w.ended:
				return
			}
			now := w.s.lock()
			stilled := w.asleep() && w.s.stills(w)
			if !stilled {
				w.sleeping = nil
			}
			w.s.mu.Unlock()
			if !stilled {
				poll <- now
				return
			}
		}
	}()
	return poll
}

// stills reports whether a wait is to poll only when it is woken for a step.
func (s *scheduler) stills(w *wait) bool {
	return s.order.Stills && w.sort == movable && w == s.stepped() && (len(s.held) > 0 || w.owedPoll)
}

func (w *wait) Deadline(due <-chan time.Time) <-chan time.Time {
	if w.sort == vain {
		return time.After(0)
	}
	if !w.steered || w.sort == lasting {
		return due
	}
	expired := make(chan time.Time, 1)
	go func() {
		for due := due; ; {
			select {
			case <-w.ended:
				return
			case <-w.cut:
			case <-due:
				if credit := w.takeCredit(); credit > schedulerTick {
					due = time.After(credit)
					continue
				}
			}
			expired <- time.Now()
			return
		}
	}()
	return expired
}

func (w *wait) takeCredit() time.Duration {
	w.s.lock()
	defer w.s.mu.Unlock()
	credit := w.credit
	w.credit = 0
	return credit
}

// repeatable reports whether the wait only looks at the server, so that one more poll changes nothing. A wait
// that sent no request may be taking values from a channel.
func (w *wait) repeatable() bool { return w.sort != lasting && w.read && !w.wrote }

// Again stalls the test just before the poll that would have succeeded.
func (w *wait) Again() bool {
	s := w.s
	now := s.lock()
	r := w.record
	r.Holdable = AtPoll
	_, wanted := s.wants(&r)
	// A deadline that can't be moved must leave room for the stall and the poll after it.
	room := w.sort == movable || w.limit <= 0 || now.Sub(r.Start)+2*s.order.Stall < w.limit
	possible := room && w.repeatable()
	if possible {
		w.record.Holdable = AtPoll
	}
	wanted = wanted && possible && s.pauses[r.Scope()] == 0
	s.mu.Unlock()
	if wanted {
		s.pause(&r, w.ended)
		s.lock()
		w.owedPoll, w.upToDate = true, false
		s.mu.Unlock()
	}
	return wanted
}

func (w *wait) End() {
	s := w.s
	defer w.endMove()
	defer s.awaitBarrier(false)
	now := s.lock()
	defer s.mu.Unlock()
	s.popWait(now, w)
	w.record.RanOut = w.sort != lasting && w.limit > 0 && now.Sub(w.record.Start)-w.givenBack >= w.limit-schedulerTick
	if !w.steered && w.repeatable() { // Not every hook calls Again for a wait that isn't steered.
		w.record.Holdable = AtPoll
	}
	s.write(&w.record)
}

// Nudge has the waits of the tests poll now. polled reports whether all have done so. It is nil if no test is in a wait
// that a hook knows of.
func (p *Probe) Nudge() (polled func() bool) {
	s := p.scheduler
	now := s.lock()
	defer s.mu.Unlock()
	var woken []*wait
	for _, w := range s.waits {
		if w.asleep() && w.sort != lasting {
			w.wake(now)
			woken = append(woken, w)
		}
	}
	if len(s.waits) == 0 {
		return nil
	}
	return func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return !slices.ContainsFunc(woken, func(w *wait) bool { return !w.asleep() && slices.Contains(s.waits, w) })
	}
}

// Waits reports whether a test is in a wait that a hook knows of.
func (p *Probe) Waits(test string) bool {
	s := p.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.waits, func(w *wait) bool { return w.record.During == test })
}
