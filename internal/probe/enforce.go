package probe

import (
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/call"
)

// Enforcement makes things happen in one order, while the holds of its Order go on. If the test then passes, the other
// order is why it fails. Its zero value enforces nothing.
type Enforcement struct {
	// Stops make the test wait for the controllers.
	Stops []Stop `json:"stops,omitempty"`
	// Yield makes the controllers wait for a test that is paused.
	Yield Yield `json:"yield,omitzero"`
	// Extension gives one of the test's waits more time.
	Extension Extension `json:"extension,omitzero"`
}

// Move names something that a test does, in a way that holds across runs. It is a wait, or a request or a read from a
// cache outside any wait. N counts the test's earlier moves with the same Verb and Path.
type Move struct {
	Verb string `json:"verb,omitempty"`
	Path string `json:"path"`
	N    int    `json:"n,omitempty"`
}

// Moves numbers the moves of one test.
type Moves map[Move]int

// Next returns the name of the move that a record begins.
func (counts Moves) Next(r *Record) Move {
	first := Move{Verb: r.Verb, Path: r.Path()}
	counts[first]++
	return Move{first.Verb, first.Path, counts[first] - 1}
}

// Stop is a wait that is put into a test. Held things are released for it as for any other wait, so it does what the
// same wait would do in the test's source.
type Stop struct {
	// The wait comes before the Move, or after it. A read from a cache can only be followed.
	Move
	After bool  `json:"after,omitempty"`
	Until Until `json:"until,omitzero"`
}

// Until is what a Stop waits for. The zero Until waits for nothing, and makes a sham.
type Until struct {
	// Rest waits until nothing is held or starting, no controller has asked to be called again soon, and nothing has moved for so long.
	Rest time.Duration `json:"rest,omitempty"`
	// Part waits until that part of a manager is ready.
	Part  string  `json:"part,omitempty"`
	Write Landing `json:"write,omitzero"`
}

// Landing is a controller's write: the Count-th in a test to fit the other fields.
type Landing struct {
	Scope
	// Name is the object's, or is empty for any. Mark is zero for any.
	Name  string `json:"name,omitempty"`
	Mark  Mark   `json:"mark,omitzero"`
	Count int    `json:"count"`
}

// Fits reports whether a request counts towards the landing.
func (l Landing) Fits(w *Record) bool {
	changes := w.Succeeded() && (!w.Modifies() || len(w.Changed) > 0)
	return changes && w.Scope() == l.Scope && (l.Name == "" || l.Name == w.Name) && (l.Mark == Mark{} || slices.Contains(w.Marks, l.Mark))
}

// Yield holds things at a point from the test's first pause on, or from its start if it gets none. They are released only for a wait that needs them.
type Yield struct {
	At Point `json:"at,omitempty"`
	// Resource is empty for all.
	Resource string `json:"resource,omitempty"`
}

// Extension moves the deadline of the waits with a call path, if it can be moved.
type Extension struct {
	Path string        `json:"path,omitempty"`
	By   time.Duration `json:"by,omitempty"`
}

const (
	// longestStop ends a stop beside a controller that never rests, or whose write doesn't come.
	longestStop = 4 * time.Second
	stopPoll    = 5 * time.Millisecond
)

// progress is what the running test and the controllers have done, as far as stops need to know.
type progress struct {
	moves  Moves
	landed []*Record
	// requeued is the latest time at which a controller has asked to be called again, if a stop could wait that long.
	requeued time.Time
	// starting counts the parts of managers that aren't ready yet, by name. A part that has never been due isn't in it.
	starting map[string]int
	// awaitsControllers says that no controller has become ready since a cache last started, which was at cacheStarted.
	awaitsControllers bool
	cacheStarted      time.Time
}

// isStarting reports whether a manager has yet to get all of its parts ready.
func (p progress) isStarting(now time.Time) bool {
	for _, count := range p.starting {
		if count > 0 {
			return true
		}
	}
	return p.awaitsControllers && now.Sub(p.cacheStarted) < managerStart
}

func (s *scheduler) noteRequeue(after time.Duration) {
	due := s.lock().Add(after)
	defer s.mu.Unlock()
	if after > 0 && after < longestStop && due.After(s.progress.requeued) {
		s.progress.requeued = due
	}
}

// beginMove is called with each request, wait and read from a cache. It returns when that may go on, and the caller
// calls ended once it is over.
func (s *scheduler) beginMove(r *Record) (ended func()) {
	s.lock()
	stops := s.order.Enforce.Stops
	isMove := r.Caller == call.ByTest && !r.Detached && len(s.waits) == 0 && (r.Resource != "" || r.What != "")
	if len(stops) == 0 || !isMove {
		s.mu.Unlock()
		return func() {}
	}
	move := s.progress.moves.Next(r)
	s.mu.Unlock()
	stopAt := func(after bool) {
		for _, stop := range stops {
			if stop.Move == move && stop.After == after {
				s.stop(stop.Until, r)
			}
		}
	}
	stopAt(false)
	r.Start = s.now() // A stop is no part of the move.
	return func() { stopAt(true) }
}

// stop waits on the test's goroutine, unless the test has failed.
func (s *scheduler) stop(until Until, at *Record) {
	began := s.lock()
	if s.failed {
		s.mu.Unlock()
		return
	}
	w := s.pushWait(began, movable, 0, Record{What: Stopped, Request: call.Request{Caller: call.ByTest}, Frames: at.Frames, During: at.During})
	// What has lingered for the stop may do so again. Otherwise a stop could spare the test by using up the turn.
	lingered := s.lingered
	s.lingered = map[turn]bool{}
	s.mu.Unlock()

	for {
		now := s.lock()
		met := s.has(now, began, until)
		if met || now.Sub(began) >= longestStop+s.order.Stall {
			w.record.RanOut = !met && until.Rest == 0
			s.lingered = lingered
			s.popWait(now, w)
			s.write(&w.record)
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()
		<-w.Sleep(time.After(stopPoll))
	}
}

func (s *scheduler) has(now, began time.Time, until Until) bool {
	switch {
	case until.Rest > 0:
		return len(s.held) == 0 && !s.progress.isStarting(now) && min(now.Sub(began), now.Sub(s.progress.requeued)) >= until.Rest && s.traffic.isQuiet(now, until.Rest)
	case until.Part != "":
		starting, due := s.progress.starting[until.Part]
		return due && starting == 0
	}
	count := 0
	for _, w := range s.progress.landed {
		if until.Write.Fits(w) {
			count++
		}
	}
	return count >= until.Write.Count
}

// holding returns the hold that applies to a record: the order's own, or its Yield.
func (s *scheduler) holding(r *Record) Hold {
	yield := s.order.Enforce.Yield
	if !s.yielding && s.order.At != "" || yield.At == "" || r.Holdable.PausesTest() {
		return s.order.Hold
	}
	hold := Hold{Schedule: Schedule{At: yield.At}}
	if yield.Resource != "" {
		hold.Only = []Scope{{Resource: yield.Resource}}
	}
	return hold
}
