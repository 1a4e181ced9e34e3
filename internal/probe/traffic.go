package probe

import (
	"runtime/metrics"
	"sync"
	"time"

	"github.com/flakekit/flakekit/internal/call"
)

const (
	// quiet is how long nothing must have moved for a step to be over.
	quiet     = 12 * time.Millisecond
	longQuiet = 40 * time.Millisecond
	// longestStep ends a step beside a controller that never rests.
	longestStep = 250 * time.Millisecond
	// longestEcho is how long a write's watch event is waited for.
	longestEcho = 150 * time.Millisecond
)

// traffic knows whether anything is moving.
type traffic struct {
	// computing reports whether another goroutine has work to do. It may be nil.
	computing func() bool

	inFlight int
	writes   int       // sent so far
	moved    time.Time // when a write, an event or a controller's read last came through
	changed  time.Time // when a write last landed
	stepped  time.Time // when a step last began
	testSent time.Time // zero unless the test is in a request that isn't a poll

	watched   map[Scope]int        // unfiltered watches, by resource and with the namespace for a path
	watchers  map[string]int       // all of the controllers' watches, by resource
	echoed    map[string]time.Time // the last event, by resource
	awaited   map[string]time.Time // the write whose event hasn't come yet, by resource
	testWrote map[string]bool      // whether the last write was the test's, by resource
}

func (t *traffic) settled(now time.Time, calm time.Duration) bool {
	if now.Sub(t.stepped) >= longestStep+calm {
		return true
	}
	for resource, written := range t.awaited {
		if now.Sub(written) < longestEcho {
			return false
		}
		delete(t.awaited, resource)
	}
	return t.isQuiet(now, calm)
}

func (t *traffic) isQuiet(now time.Time, calm time.Duration) bool {
	return t.inFlight == 0 && now.Sub(t.moved) >= calm && (t.computing == nil || !t.computing())
}

// Computing reports whether another goroutine is running or runnable, which the runtime tells from Go 1.26 on.
// A controller may be slow to react on a loaded machine, and silence alone doesn't show that it is done.
func Computing() bool {
	others, _ := otherRunners()
	return others > 0
}

// SeesComputing reports whether the runtime tells what Computing asks.
var SeesComputing = sync.OnceValue(func() bool {
	_, told := otherRunners()
	return told
})

func otherRunners() (others int, told bool) {
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	if samples[0].Value.Kind() != metrics.KindUint64 {
		return 0, false
	}
	return int(samples[0].Value.Uint64()+samples[1].Value.Uint64()) - 1, true
}

// admit is called before a request is sent, and returns when it may be.
func (s *scheduler) admit(r *Record, retrying bool, cancel <-chan struct{}) (poll bool) {
	if r.Caller == call.ByTest && !r.Detached {
		s.awaitBarrier(true)
	}
	now := s.lock()
	if r.Caller == call.ByTest && !r.Detached {
		poll = s.noteTestRequest(now, r, retrying)
	}
	// A write's event can come before its answer, and so before the pause.
	if _, pauses := s.wants(r); pauses && r.Holdable == AtTestWrite {
		s.yielding = true
	}
	var released <-chan struct{}
	if r.Holdable == AtWrite {
		released = s.tryHold(now, r)
	}
	s.sitOut(now, released, cancel)
	defer s.mu.Unlock()
	s.traffic.inFlight++
	if !r.Reads() {
		s.traffic.writes++
		s.traffic.testWrote[r.Qualified()] = r.Caller == call.ByTest
	}
	return poll
}

// sitOut gives up the lock until a hold, if there is one, is released.
func (s *scheduler) sitOut(now time.Time, released, cancel <-chan struct{}) {
	if released == nil {
		return
	}
	s.traffic.moved = now
	s.mu.Unlock()
	select {
	case <-released:
	case <-cancel:
	}
	s.lock()
}

// noteTestRequest reports whether r is the poll of a hand-written loop: one that the
// test has sent before, outside any wait that a hook knows of.
func (s *scheduler) noteTestRequest(now time.Time, r *Record, retrying bool) (poll bool) {
	s.passDetour(r)
	r.Looped = retrying
	for _, w := range s.waits {
		// A wait may be that of a parallel test. A poll on a goroutine of its own belongs to no known test.
		if w.record.During == r.During || r.During == "" {
			r.Looped = true
			w.read, w.wrote = w.read || r.Reads(), w.wrote || !r.Reads()
		}
	}
	// The name is left out, as one poll may deal with each object that has appeared.
	key := Scope{r.Verb + " " + r.Qualified(), r.Path()}
	repeated := s.seen[key]
	s.seen[key] = true
	switch {
	case len(s.waits) > 0:
		if !r.Reads() {
			s.overtake(now)
		}
		if s.stepped() != nil {
			s.traffic.testSent = now
		}
		return false
	case !repeated:
		s.goOn(now)
		s.traffic.testSent = now
	}
	// A client's discovery sends several requests for no resource, all from the line that first needs it.
	return repeated && !retrying && !s.order.NeverSteps && r.Resource != ""
}

// done is called when a request that admit let through has its answer.
func (s *scheduler) done(r *Record, poll bool) {
	now := s.lock()
	defer s.mu.Unlock()
	t := &s.traffic
	t.inFlight--
	if r.Caller == call.ByTest && !r.Detached {
		t.testSent = time.Time{}
	}
	if r.Caller != call.ByTest || !r.Reads() {
		t.moved = now
	}
	if !r.Reads() || r.Caller == call.ByTest && !poll && len(s.waits) == 0 {
		s.clock += requestCost
	}
	wrote := !r.Reads() && r.Succeeded() && !r.DryRun
	if wrote && r.Caller != call.ByTest && (s.order.At != "" || len(s.order.Enforce.Stops) > 0) {
		s.progress.landed = append(s.progress.landed, r)
	}
	if poll && !wrote && s.stretch.polled.IsZero() {
		s.stretch.polled, t.stepped = now, now
	}
	if !wrote || r.Lock != "" && r.Version == r.Lock {
		return
	}
	t.changed = now
	if h := s.lingering; h != nil {
		h.record.Stall = s.clock - h.clock
	}
	resource := r.Qualified()
	if t.watched[Scope{Resource: resource}]+t.watched[Scope{resource, r.Namespace}] > 0 && t.echoed[resource].Before(r.Start) {
		t.awaited[resource] = now
	}
}

// Watching is called when a controller's watch opens. filtered says that it gets only some of the namespace's events.
func (p *Probe) Watching(watch call.Request, filtered bool) (closed func()) {
	s := p.scheduler
	count := func(change int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.traffic.watchers[watch.Qualified()] += change
		if !filtered {
			s.traffic.watched[Scope{watch.Qualified(), watch.Namespace}] += change
		}
	}
	count(1)
	return func() { count(-1) }
}

// Arrive is told of each watch event. It returns a channel that is closed when the event may go on, or nil if
// the event isn't held.
func (p *Probe) Arrive(r *Record) <-chan struct{} { return p.scheduler.arrive(r) }

func (s *scheduler) arrive(r *Record) <-chan struct{} {
	now := s.lock()
	defer s.mu.Unlock()
	s.traffic.moved, s.traffic.echoed[r.Qualified()] = now, now
	delete(s.traffic.awaited, r.Qualified())
	released := s.tryHold(now, r)
	if released != nil {
		return released
	}
	r.What, r.During = Arrived, s.running()
	r.Start, r.End = now, now
	s.write(r)
	return nil
}

// managerStart is how long after its cache a manager may take to open its controllers' watches.
const managerStart = 3 * time.Second

// MayBeWatched reports whether a controller watches a resource, or a manager that is starting may be about to.
func (p *Probe) MayBeWatched(resource string) bool {
	s := p.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.traffic.watchers[resource] > 0 || s.progress.isStarting(s.now())
}
