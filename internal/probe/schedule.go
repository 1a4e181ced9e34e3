package probe

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flakekit/flakekit/internal/call"
)

const (
	schedulerTick = 2 * time.Millisecond
	// idleTick is for a run in which the scheduler holds nothing, and only ends hopeless waits.
	idleTick = 100 * time.Millisecond
	// requestCost is what one request adds to a stall. Its real time says more about
	// this machine's load than about the stall that a quick machine would need.
	requestCost = 3 * time.Millisecond
	// slowRequest is how much of a test's request is put down to load.
	slowRequest = 250 * time.Millisecond
	// longestStepping bounds the time for which one wait is stepped through, if that
	// time can be given back to its deadline.
	longestStepping = 3 * time.Second
	// longestHold, on top of the order's stall, ends a hold whatever else happens.
	longestHold = 5 * time.Second
	// betweenTests is how long the next test is waited for, to inherit what the last one left held.
	betweenTests = 100 * time.Millisecond
)

// scheduler carries out orders. It holds everything at one point, and releases one
// thing at a time, when the test is waiting and nothing else moves.
//
// Two limits keep it to what a busy machine can do. No thing is held for more than the
// order's stall, on a clock that leaves out the time spent stepping. And no stretch of
// the test is delayed by more than its allowance, however many things come in a row.
type scheduler struct {
	orders     map[string]Order
	usualWaits map[string]time.Duration
	// longestUsual stands for the usual time of a wait that has never been seen to succeed.
	longestUsual time.Duration
	satOut       map[string][]string
	now          func() time.Time
	running      func() string // the test
	write        func(*Record)

	mu        sync.Mutex
	test      string
	lastSeen  time.Time // when that test was last running
	order     Order
	failed    bool // the running test has failed
	anyFailed bool
	past      bool // the running test has got past its order's Detour
	suspended int  // the calls of Suspend that haven't been resumed
	pauses    map[Scope]int
	barrier   *Barrier // nil unless one stands
	progress  progress
	// paused says that the test is in a pause, and yielding that it has been due for one.
	paused, yielding bool

	ticked time.Time
	clock  time.Duration
	held   []*hold // oldest first
	holds  int
	// lingering is the hold that is kept though the test waits for it (see linger). lingered has the turns
	// that have already lingered in this test.
	lingering *hold
	lingered  map[turn]bool
	traffic   traffic
	waits     []*wait // outermost first
	stretch   stretch
	seen      map[Scope]bool // the test's requests so far; Scope.Resource has the verb too
}

// hold is an event or a write that may not go on yet.
type hold struct {
	record   Record
	turn     turn
	rank     uint32
	clock    time.Duration // at its start
	writes   int           // how many had been sent by then
	released chan struct{}
}

// turn identifies the holds that may linger (be kept for their whole stall) only once in a test. It is a
// scope, with the events of the test's own writes kept apart from the events of the controllers' writes. Holds
// inherited from an earlier test have turns of their own.
type turn struct {
	Scope
	from   string
	byTest bool
}

// stretch is the time since the test last did something new: began or ended a wait, or sent a request that it
// hadn't sent before. Each stretch has its own allowance of delay.
type stretch struct {
	delayed time.Duration // for which something was held
	// polled is when a hand-written loop first polled after the last release.
	polled time.Time
}

func newScheduler(plan Plan, now func() time.Time, running func() string, write func(*Record)) *scheduler {
	var longest time.Duration
	for _, usual := range plan.UsualWaits {
		longest = max(longest, usual)
	}
	return &scheduler{
		longestUsual: longest, orders: plan.Orders, usualWaits: plan.UsualWaits, satOut: plan.SatOut, now: now, running: running, write: write, order: plan.Orders[""],
		pauses: map[Scope]int{}, seen: map[Scope]bool{}, lingered: map[turn]bool{},
		progress: progress{moves: Moves{}, starting: map[string]int{}},
		traffic:  traffic{watched: map[Scope]int{}, watchers: map[string]int{}, echoed: map[string]time.Time{}, awaited: map[string]time.Time{}, testWrote: map[string]bool{}},
	}
}

// tickEvery keeps no goroutine, which a test might report as a leak.
func (s *scheduler) tickEvery(interval time.Duration) {
	time.AfterFunc(interval, func() {
		s.tick()
		s.tickEvery(interval)
	})
}

// lock takes the mutex, brings the clock and the running test up to date, and returns the time.
func (s *scheduler) lock() time.Time {
	s.mu.Lock()
	now := s.now()
	if len(s.held) > 0 && !s.paused {
		s.charge(now, now.Sub(s.ticked))
	}
	if s.barrier != nil {
		s.giveBack(now.Sub(s.ticked))
	}
	s.ticked = now
	s.follow(now)
	return now
}

// charge accounts for a time during which something was held.
func (s *scheduler) charge(now time.Time, elapsed time.Duration) {
	w := s.stepped()
	// A wait's first lingering is a real stall, which a timeout must have room for.
	if w != nil && (s.lingering == nil || w.lingerings > 1) {
		s.giveBack(elapsed)
	}
	switch {
	case w != nil && s.lingering != nil:
		s.stretch.delayed += elapsed
		s.clock += elapsed
	case w != nil && w.asleep():
		s.stretch.delayed += elapsed
	case now.Sub(s.traffic.testSent) < slowRequest:
		if w != nil {
			s.stretch.delayed += elapsed
		}
	default:
		s.stretch.delayed += elapsed
		s.clock += elapsed
	}
}

// follow takes up the order of the test that is running now.
func (s *scheduler) follow(now time.Time) {
	test := s.running()
	between := test != s.test && (test == "" || strings.HasPrefix(s.test, test+"/"))
	if between && len(s.held) > 0 && now.Sub(s.lastSeen) < betweenTests {
		return
	}
	s.lastSeen = now
	if test == s.test {
		return
	}
	next := s.orders[test]
	for _, h := range slices.Clone(s.held) {
		if !next.Inherits || !next.At.Covers(h.record.Holdable) {
			s.release(now, h)
		}
	}
	s.test = test
	s.order = next
	s.failed, s.past, s.yielding = false, false, false
	s.progress.moves = Moves{}
	if !next.Inherits {
		s.progress.landed = nil
	}
	s.pauses = map[Scope]int{}
	s.seen = map[Scope]bool{}
	s.lingered = map[turn]bool{}
	s.goOn(now)
}

// goOn begins a new stretch: the test has done something new.
func (s *scheduler) goOn(now time.Time) {
	s.stretch = stretch{}
	s.lingering = nil
	s.overtake(now)
}

func (s *scheduler) overtake(now time.Time) {
	for _, h := range s.held {
		h.record.Overtaken, h.record.Stall = &now, s.clock-h.clock
	}
}

// fail ends the faults for the running test, so that it cleans up in peace.
func (s *scheduler) fail(frames []call.Frame) {
	now := s.lock()
	defer s.mu.Unlock()
	if s.failed {
		return
	}
	s.failed, s.anyFailed = true, true
	record := &Record{What: Failed, Start: now, End: now, During: s.test, Frames: frames}
	if s.barrier != nil {
		s.sitOut(now, s.barrier.lifted, nil)
		record.Cut = s.traffic.changed.After(now)
	}
	s.write(record)
	s.overtake(now)
	s.releaseAll(now)
}

// allowance is how long the present stretch may be delayed.
func (s *scheduler) allowance() time.Duration {
	w := s.stepped()
	switch {
	case s.order.NeverSteps:
		return 2 * s.order.Stall
	case w == nil:
		return s.order.Stall
	case w.sort == movable:
		return max(10*s.order.Stall, longestStepping)
	}
	return max(s.order.Stall, min(w.limit/10, longestStepping))
}

// wants reports whether the order applies to r, and with which rank.
func (s *scheduler) wants(r *Record) (rank uint32, wanted bool) {
	hold := s.holding(r)
	if !hold.At.Covers(r.Holdable) || s.failed || s.suspended > 0 || !s.past && hold.Detour.spares(r) {
		return 0, false
	}
	return hold.Rank(r.Scope())
}

// passDetour takes each request and wait of the test's.
func (s *scheduler) passDetour(r *Record) {
	s.past = s.past || !slices.Contains(s.order.Detour.Before, r.Path())
}

// tryHold returns a channel that is closed when r may go on, or nil if it isn't held.
func (s *scheduler) tryHold(now time.Time, r *Record) <-chan struct{} {
	rank, wanted := s.wants(r)
	if !wanted || s.stretch.delayed >= s.allowance() {
		return nil
	}
	interrupts := s.lingering != nil && s.lingering.record.Scope() != r.Scope()
	if interrupts {
		s.lingering.record.Stall = s.clock - s.lingering.clock
		s.lingering = nil
	}
	if len(s.held) == 0 || interrupts { // A new step begins.
		s.traffic.stepped = now
		for _, w := range s.waits {
			w.upToDate = false
		}
	}
	h := &hold{record: s.begin(now, r), turn: turn{r.Scope(), s.test, r.Verb == call.Watch && s.traffic.testWrote[r.Qualified()]}, rank: rank, clock: s.clock, writes: s.traffic.writes, released: make(chan struct{})}
	s.held = append(s.held, h)
	return h.released
}

// begin records the start of a hold, since the run may end before the hold does.
func (s *scheduler) begin(now time.Time, r *Record) Record {
	s.holds++
	record := Record{
		What: Held, Hold: s.holds, Start: now, End: now, During: s.test, Holdable: r.Holdable,
		Server: r.Server, Request: r.Request, Frames: r.Frames, Part: r.Part, Pass: r.Pass,
		Kind: r.Kind, UID: r.UID, Version: r.Version, Gone: r.Gone,
	}
	s.write(&record)
	return record
}

func (s *scheduler) end(now time.Time, held Record) {
	s.write(&Record{What: Released, Hold: held.Hold, Start: held.Start, End: now, During: s.test, Stall: held.Stall, Overtaken: held.Overtaken})
}

func (s *scheduler) release(now time.Time, h *hold) {
	s.held = slices.DeleteFunc(s.held, func(other *hold) bool { return other == h })
	if h == s.lingering {
		s.lingering = nil
	}
	if h.record.Overtaken == nil && h.record.Stall == 0 {
		h.record.Stall = s.clock - h.clock
	}
	s.end(now, h.record)
	s.traffic.moved, s.traffic.stepped = now, now
	s.stretch.polled = time.Time{}
	for _, w := range s.waits {
		w.upToDate, w.owedPoll = false, true
	}
	close(h.released)
}

func (s *scheduler) releaseAll(now time.Time) {
	for len(s.held) > 0 {
		s.release(now, s.held[0])
	}
}

// Suspend releases everything, and holds nothing until resume is called. The time until then is given back to the test's waits.
func (p *Probe) Suspend() (resume func()) {
	s := p.scheduler
	began := s.lock()
	defer s.mu.Unlock()
	s.suspended++
	s.releaseAll(began)
	return func() {
		now := s.lock()
		defer s.mu.Unlock()
		s.suspended--
		s.giveBack(now.Sub(began))
	}
}
