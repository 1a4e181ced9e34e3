package fault

import (
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// A controller that owes no retry has had its time when nothing has changed for recoveryIdle.
	recoveryIdle    = 500 * time.Millisecond
	longestRecovery = 10 * time.Second
	// recoveryPasses is how many passes, from the one with the error on, are waited for. Their
	// requeues are brought forward to soonRequeue, so that no controller is too slow to recover.
	recoveryPasses = 3
	soonRequeue    = 100 * time.Millisecond
)

// recovery is the time that a controller gets after a WriteError. The scheduler's mutex guards it.
type recovery struct {
	scope Scope
	began time.Time
	// pass is the reconcile pass that got the error, or nil if that isn't known.
	pass   *Record
	passes int
	// owed says that a pass for the same key is under way or due, and redone that the write has landed.
	owed, redone bool
	over         chan struct{}
}

// sendOrFail sends a request, unless it is the one that the running test's order fails. The
// response that is to be lost is still returned, to be traced.
func (p *Probe) sendOrFail(x *exchange, r *Record, send sender) (*http.Response, error) {
	if r.Holdable != SlowController {
		return send()
	}
	r.Fault = p.scheduler.takeError(r, p.passes.record())
	switch r.Fault {
	case ByServerError:
		return x.answerStatus(apierrors.NewInternalError(errInjected)), nil
	case ByConflict:
		moved, err := compete(x)
		if !moved {
			r.Refused = "the competing write failed: " + err.Error()
		}
	}
	return send()
}

// takeError returns the way in which r is to fail, or "".
func (s *scheduler) takeError(r, pass *Record) string {
	now := s.lock()
	defer s.mu.Unlock()
	wanted := s.order.Error
	if wanted.Way == "" || s.erred || s.failed || s.recovery != nil || !wanted.Covers(r.Scope()) || wanted.Way == ByConflict && r.Lock == "" {
		return ""
	}
	s.erred = true
	s.recovery = &recovery{scope: r.Scope(), began: now, pass: pass, owed: pass != nil, over: make(chan struct{})}
	return wanted.Way
}

// noteWrite is told of each write that has landed, and notes whether it redoes the failed write. c may be nil.
func (c *recovery) noteWrite(r *Record) {
	if c != nil && r.Scope() == c.scope && (r.Fault == "" || r.Fault == NoError) {
		c.redone = true
	}
}

// endPass returns the time after which the pass's key is to be requeued.
func (s *scheduler) endPass(pass *Record) (requeue time.Duration) {
	now := s.lock()
	defer s.mu.Unlock()
	c := s.recovery
	if c == nil || c.pass == nil || c.pass.Part != pass.Part || c.pass.Name != pass.Name {
		return pass.Requeue
	}
	c.passes++
	c.owed = !c.redone && c.passes <= recoveryPasses && (pass.Erred || pass.Requeue > 0)
	s.traffic.moved = now
	if c.owed {
		return min(pass.Requeue, soonRequeue)
	}
	return pass.Requeue
}

func (s *scheduler) endRecovery(now time.Time) {
	c, t := s.recovery, &s.traffic
	if c == nil {
		return
	}
	calm := recoveryIdle
	if c.redone {
		calm = longQuiet
	}
	// A controller that never rests would otherwise always get the longest time.
	rested := t.inFlight == 0 && now.Sub(t.moved) >= calm && (t.computing == nil || !t.computing()) || now.Sub(c.began) >= 4*recoveryIdle
	if rested && !c.owed || now.Sub(c.began) >= longestRecovery {
		close(c.over)
		s.recovery = nil
	}
}

// awaitRecovery keeps the test waiting until the controller's recovery is over, unless the test is in a wait
// whose deadline can't be moved.
func (s *scheduler) awaitRecovery() {
	now := s.lock()
	defer s.mu.Unlock()
	for _, w := range s.waits {
		if w.sort != movable {
			return
		}
	}
	if s.recovery != nil {
		s.sitOut(now, s.recovery.over, nil)
	}
}
