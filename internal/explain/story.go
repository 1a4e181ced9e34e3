package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// story is the piece of one run's trace that bears on a failure, indexed for the rules. It begins with the
// first test that is involved.
type story struct {
	run     *trace.Run
	objects *trace.Objects
	tests   []string // the failing one comes last
	// began and ended bound the story's tests in time. In a run that passed, failedAt equals ended.
	began, failedAt, ended time.Time
	// failure is nil in a run that passed, and if no hook saw the failure.
	failure *probe.Record

	moves  []*move // up to the failure
	writes []*probe.Record
	// changed has the writes that changed something.
	changed map[*probe.Record]bool
	events  []*event
	reads   []*probe.Record // from caches, with their resources filled in
	passes  map[int]*probe.Record
	holds   []trace.Span // the likeliest to have mattered first
}

// move is one thing that a test does: a wait with the requests inside it, or a request with
// its repeats.
type move struct {
	name       moveName
	id         probe.Move // as a stop knows it
	start, end time.Time
	wait       *probe.Record // nil for a request
	requests   []*probe.Record
}

// moveName identifies a move across runs. n counts the earlier moves with the same test, path and verb.
type moveName struct {
	test, path, verb string
	n                int
}

// event is a watch event. delivered is when it was let through to the cache.
type event struct {
	*probe.Record
	delivered time.Time
	// write is the write that caused the event, or nil.
	write *probe.Record
}

func (e *event) held() bool { return e.What == probe.Held }

// pendingAt reports whether the event's change had been made by then, and hadn't reached the cache.
func (e *event) pendingAt(t time.Time) bool {
	made := e.Start
	if e.write != nil && e.write.End.Before(made) {
		made = e.write.End
	}
	return !made.After(t) && e.delivered.After(t)
}

// never is later than anything in a trace.
var never = time.Unix(1<<40, 0)

// aftermath is how long after its test's end a story goes on, to show what came too late.
const aftermath = time.Second

func newStory(run *trace.Run, tests []string) *story {
	s := &story{run: run, objects: trace.NewObjects(run.Requests()), tests: tests, changed: map[*probe.Record]bool{}, passes: map[int]*probe.Record{}}
	s.bound()
	versions, resources := map[[2]string]bool{}, map[[2]string]string{}
	releases := map[int]time.Time{}
	for _, r := range run.Records {
		if r.What == probe.Released {
			releases[r.Hold] = r.End
		}
		if r.Kind != "" && r.Resource != "" {
			resources[[2]string{r.Group, r.Kind}] = r.Resource
		}
		if r.IsRequest() && !r.Reads() && r.Succeeded() {
			version := [2]string{r.UID, r.Version}
			// An update that changes nothing keeps its version.
			s.changed[r] = !r.Modifies() || !versions[version] && r.Version != r.Lock
			versions[version] = true
		}
	}
	var own []*probe.Record
	for _, r := range run.Records {
		if r.End.Before(s.began) || r.Start.After(s.ended.Add(aftermath)) {
			continue
		}
		switch {
		case r.What == probe.Cached:
			read := *r
			read.Resource = cmp.Or(resources[[2]string{r.Group, r.Kind}], r.Kind)
			r = &read
			s.reads = append(s.reads, r)
		case r.What == probe.Reconciled:
			s.passes[r.Pass] = r
		case r.What == probe.Arrived:
			s.events = append(s.events, &event{Record: r, delivered: r.End})
		case r.What == probe.Held && r.Holdable == probe.AtEvent:
			s.events = append(s.events, &event{Record: r, delivered: cmp.Or(releases[r.Hold], never)})
		case r.IsRequest() && !r.Reads():
			s.writes = append(s.writes, r)
		}
		acts := r.IsRequest() && r.Resource != "" || r.What == probe.Cached || r.What == probe.Waited
		if acts && r.Caller == call.ByTest && !r.Detached && slices.Contains(tests, r.During) && r.Start.Before(s.failedAt) {
			own = append(own, r)
		}
	}
	s.addMoves(own)
	s.matchEvents()
	for _, test := range tests {
		for _, span := range run.Spans(test) {
			if span.Start.Before(s.failedAt) && !slices.ContainsFunc(s.holds, func(other trace.Span) bool { return other.Record == span.Record }) {
				s.holds = append(s.holds, span)
			}
		}
	}
	return s
}

func (s *story) test() string { return s.tests[len(s.tests)-1] }

func (s *story) bound() {
	for _, r := range s.run.Records {
		if !slices.Contains(s.tests, r.During) || r.Package != "" {
			continue
		}
		// A write's watch event may be recorded before the write itself.
		if s.began.IsZero() || r.IsRequest() && r.End.Before(s.began) {
			s.began = r.End
		}
		if r.During != s.test() {
			continue
		}
		s.ended = r.End
		if r.What == probe.Failed && s.failure == nil {
			s.failure = r
		}
	}
	s.failedAt = cmp.Or(s.run.FailedAt(s.test()), s.ended.Add(time.Nanosecond))
	if s.ended.Before(s.failedAt) {
		s.ended = s.failedAt
	}
	s.began = cmp.Or(s.began, s.failedAt)
}

func (s *story) addMoves(own []*probe.Record) {
	slices.SortStableFunc(own, func(a, b *probe.Record) int { return a.Start.Compare(b.Start) })
	counts := map[moveName]int{}
	ids := map[string]probe.Moves{}
	var last *move
	for _, r := range own {
		name := moveName{test: r.During, path: r.Path(), verb: r.Verb + " " + r.Qualified()}
		inside := last != nil && last.wait != nil && r.Start.Before(last.end)
		repeat := last != nil && r.Reads() && last.wait == nil && last.requests[0].Request == r.Request && last.name.path == name.path
		if ids[r.During] == nil {
			ids[r.During] = probe.Moves{}
		}
		var id probe.Move
		if !inside {
			id = ids[r.During].Next(r)
		}
		if !inside && !repeat {
			last = &move{name: name, id: id, start: r.Start}
			last.name.n = counts[name]
			counts[name]++
			s.moves = append(s.moves, last)
		}
		if !inside {
			last.end = r.End
		}
		if r.What != probe.Waited {
			last.requests = append(last.requests, r)
		} else if !inside {
			last.wait = r
		}
	}
}

// matchEvents pairs each watch event with its write, by version. A delete's response has no version, so a
// delete gets its object's next unpaired event.
func (s *story) matchEvents() {
	byVersion, deletes := map[[2]string]*probe.Record{}, map[call.Request][]*probe.Record{}
	for _, w := range s.writes {
		if w.Verb == call.Delete && w.Succeeded() {
			deletes[nameOf(w)] = append(deletes[nameOf(w)], w)
		} else if s.changed[w] {
			byVersion[[2]string{w.UID, w.Version}] = w
		}
	}
	for _, e := range s.events {
		e.write = byVersion[[2]string{e.UID, e.Version}]
		if waiting := deletes[nameOf(e.Record)]; e.write == nil && len(waiting) > 0 && waiting[0].Start.Before(e.Start) {
			e.write, deletes[nameOf(e.Record)] = waiting[0], waiting[1:]
		}
	}
}

func nameOf(r *probe.Record) call.Request {
	return call.Request{Group: r.Group, Resource: r.Resource, Namespace: r.Namespace, Name: r.Name}
}

// covers reports whether request r is about the object of another record. A request with no name is about
// every object of its resource in its namespace.
func covers(r, object *probe.Record) bool {
	return r.Qualified() == object.Qualified() && (r.Namespace == "" || r.Namespace == object.Namespace) && (r.Name == "" || r.Name == object.Name)
}

// twin returns this story's counterpart of a move from another run, or nil. s may be nil.
func (s *story) twin(m *move) *move {
	if s == nil || m == nil {
		return nil
	}
	if i := slices.IndexFunc(s.moves, func(other *move) bool { return other.name == m.name }); i >= 0 {
		return s.moves[i]
	}
	return nil
}

// record returns what stands for the move: its wait, or its last request.
func (m *move) record() *probe.Record {
	if m.wait != nil {
		return m.wait
	}
	return m.requests[len(m.requests)-1]
}

// write returns the move's last write, or nil.
func (m *move) write() *probe.Record {
	for _, r := range slices.Backward(m.requests) {
		if !r.Reads() {
			return r
		}
	}
	return nil
}

// reads reports whether the move reads an object. m may be nil.
func (m *move) reads(object *probe.Record) bool {
	return m != nil && slices.ContainsFunc(m.requests, func(r *probe.Record) bool { return r.Reads() && covers(r, object) })
}

// lastTestWrite returns the last write that a test had sent by then, or nil.
func (s *story) lastTestWrite(t time.Time) *probe.Record {
	for _, m := range slices.Backward(s.moves) {
		if w := m.write(); w != nil && w.Start.Before(t) && w.Succeeded() {
			return w
		}
	}
	return nil
}

// holdsOf returns the holds of the given faults.
func (s *story) holdsOf(points ...probe.Point) []trace.Span {
	return slices.DeleteFunc(slices.Clone(s.holds), func(span trace.Span) bool {
		return !slices.ContainsFunc(points, func(p probe.Point) bool { return p.Covers(span.Holdable) })
	})
}

func releaseOf(span trace.Span) time.Time {
	if span.Release == nil {
		return never
	}
	return span.Release.End
}

// missedBy returns the event of a change that a read from a cache didn't show, or nil.
func (s *story) missedBy(read *probe.Record) *event {
	for _, e := range s.events {
		if !covers(read, e.Record) || e.Start.After(read.End.Add(aftermath)) {
			continue
		}
		behind := e.pendingAt(read.End)
		// A cache takes a moment to apply an event, so compare versions where they are known.
		if read.Version != "" && e.write != nil && e.write.End.Before(read.Start) {
			behind = version(read.Version) < version(e.Version)
		}
		if behind {
			return e
		}
	}
	return nil
}

// actor names who sent a request: the test, a controller or, outside any pass, a call path.
func (s *story) actor(r *probe.Record) string {
	if r.Caller == call.ByTest {
		return call.ByTest
	}
	if pass := s.passes[r.Pass]; pass != nil {
		return pass.Part
	}
	return r.Path()
}

// passesAfter returns the later passes of a pass's controller, for the same key. pass may be nil.
func (s *story) passesAfter(pass *probe.Record) (later []*probe.Record) {
	for _, other := range s.passes {
		if pass != nil && other.Pass > pass.Pass && other.Part == pass.Part && other.Name == pass.Name {
			later = append(later, other)
		}
	}
	slices.SortFunc(later, func(a, b *probe.Record) int { return a.Pass - b.Pass })
	return later
}
