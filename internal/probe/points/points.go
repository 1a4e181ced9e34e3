// Package points feeds a probe, and the faults' own code, what happens at the points that weave has put into Go code.
package points

import (
	"context"
	"reflect"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
)

// Part is a fault's own code at the points. Its zero value is for a run in which the fault has nothing to do, and any
// function but Concerns may be nil.
type Part struct {
	// Concerns reports whether the other functions are to be called for a test's goroutines.
	Concerns func(test string) bool
	// Begins is called at the first statement of a test or spec, Resumes when a parallel test is about to ask for its
	// turn, and End when all have ended.
	Begins, Resumes func(test string)
	End             func()
	// Step is called before a statement, which waits until it returns.
	Step func(*Passage)
	// Walk is called for a map of several entries. It returns a function that rearranges their sorted places, or nil.
	Walk func(*Passage) func(places []int)
	// Read takes a reading of the real clock, and Timeout the length of a timer. They return what the code is to get.
	Read    func(*Passage, time.Time) time.Time
	Timeout func(*Passage, time.Duration) time.Duration
}

// Passage is one goroutine at one point.
type Passage struct {
	// Test is the one that the goroutine works for.
	Test string
	probe.Spot
	// N counts the earlier passages of the spot in that test.
	N int
	// InTestFile is set for a point in a _test.go file.
	InTestFile bool

	kind  probe.Point
	stack *call.Stack
	plan  *probe.Plan
}

// Frames returns the user's lines that have led there, innermost first.
func (g *Passage) Frames() []call.Frame {
	return g.stack.UserFrames(g.plan.ModuleDir, g.plan.ModulePath)
}

// IsOwn reports whether the point is in the user's code.
func (g *Passage) IsOwn() bool {
	frames := g.Frames()
	return len(frames) > 0 && strings.HasPrefix(frames[0].At, g.At[:strings.LastIndexByte(g.At, ':')+1])
}

// Record returns one of the passage, at the present time.
func (g *Passage) Record(what, fault string) *probe.Record {
	now, spot := time.Now(), g.Spot
	return &probe.Record{What: what, Fault: fault, Start: now, End: now, During: g.Test, Spot: &spot, N: g.N, Holdable: g.kind, Frames: g.Frames()}
}

// point has the layout of weave's flakekitPoint.
type point struct {
	state         atomic.Pointer[heat]
	at            string
	after, inTest bool
}

// heat counts a point's passages in one epoch.
type heat struct {
	epoch    int64
	passages atomic.Int64
}

// The woven code calls these, where they are set.
var (
	//go:linkname onStep flakekit.onStep
	onStep func(unsafe.Pointer)
	//go:linkname onWalk flakekit.onWalk
	onWalk func(p unsafe.Pointer, walked any, listed bool) (any, walker)
	//go:linkname isMap flakekit.isMap
	isMap func(pointer any) bool
	//go:linkname onRead flakekit.onRead
	onRead func(p unsafe.Pointer, began time.Time, read any) any
	//go:linkname onTimeout flakekit.onTimeout
	onTimeout func(unsafe.Pointer, time.Duration) time.Duration
)

// labels returns the goroutine's profiler labels. A goroutine inherits them, which nothing else does.
//
//go:linkname labels runtime/pprof.runtime_getProfLabel
func labels() unsafe.Pointer

// To read a stack takes microseconds. So in one epoch a point is passed over after so many passages: in a survey of
// families, in one of all steps, and under a fault.
const mostSurveyed, mostListed, mostFollowed = 2, 32, 256

type feeder struct {
	probe *probe.Probe
	parts []Part
	// starters has the Go test that each set of labels stands for, and begun the tests that have made a statement.
	starters, begun sync.Map
	// epoch goes up when a test begins and, if steps are followed, when it comes to a new statement.
	epoch  atomic.Int64
	most   int64
	survey survey

	mu       sync.Mutex
	passages map[place]int
}

type place struct {
	test string
	kind probe.Point
	probe.Spot
}

// Start connects the points that a probe's plan has a use for. The others go on costing nothing.
func Start(p *probe.Probe, parts ...Part) {
	f := &feeder{probe: p, most: mostSurveyed, passages: map[place]int{}, survey: survey{probe: p, told: map[place]bool{}}}
	f.parts = slices.DeleteFunc(parts, func(part Part) bool { return part.Concerns == nil })
	wanted := func(has func(Part) bool) bool {
		return p.Plan.Survey != probe.NoSurvey || slices.ContainsFunc(f.parts, has)
	}
	if !wanted(func(Part) bool { return true }) {
		return
	}
	if len(f.parts) > 0 {
		f.most = mostFollowed
	} else if p.Plan.Survey == probe.SurveySteps {
		f.most = mostListed
	}
	p.Tests().Listen(probe.Listener{Enters: f.enters, Resumes: f.resumes, End: f.end})
	if wanted(func(part Part) bool { return part.Step != nil || part.Begins != nil }) {
		onStep = f.step
	}
	if wanted(func(part Part) bool { return part.Walk != nil }) {
		isMap = func(pointer any) bool { return reflect.TypeOf(pointer).Elem().Kind() == reflect.Map }
		onWalk = f.walk
	}
	if wanted(func(part Part) bool { return part.Read != nil }) {
		onRead = f.read
	}
	if slices.ContainsFunc(f.parts, func(part Part) bool { return part.Timeout != nil }) {
		onTimeout = f.timeout
	}
}

// enters gives a test labels of its own. They are empty, so that no stack trace shows them.
func (f *feeder) enters(test string) {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels()))
	f.starters.Store(labels(), test)
	f.epoch.Add(1)
}

func (f *feeder) resumes(test string) {
	for _, part := range f.parts {
		if part.Resumes != nil {
			part.Resumes(test)
		}
	}
}

func (f *feeder) end() {
	f.survey.flush()
	for _, part := range f.parts {
		if part.End != nil {
			part.End()
		}
	}
}

// test returns the one that its caller's goroutine works for.
func (f *feeder) test() string {
	starter, _ := f.starters.Load(labels())
	name, _ := starter.(string)
	return f.probe.Tests().Served(name)
}

// isHot counts a passage, and reports whether the point has had its share.
func (f *feeder) isHot(p *point) bool {
	h, epoch := p.state.Load(), f.epoch.Load()
	if h == nil || h.epoch != epoch {
		h = &heat{epoch: epoch}
		p.state.Store(h)
	}
	return h.passages.Load() >= f.most || h.passages.Add(1) > f.most
}

// pass returns a passage, and the parts that are to get it. It returns nil if there are none.
func (f *feeder) pass(p *point, kind probe.Point, has func(Part) bool) (*Passage, []Part) {
	if f.probe.Aside() {
		return nil, nil
	}
	test := f.test()
	if f.probe.Plan.Survey != probe.NoSurvey && kind != probe.AtTimeout {
		f.survey.add(sighting{test, p, kind, call.Here()})
	}
	var parts []Part
	for _, part := range f.parts {
		if has(part) && part.Concerns(test) {
			parts = append(parts, part)
		}
	}
	if parts == nil {
		return nil, nil
	}
	g := sighting{test, p, kind, call.Here()}.passage(&f.probe.Plan)
	f.mu.Lock()
	defer f.mu.Unlock()
	g.N = f.passages[place{test, kind, g.Spot}]
	f.passages[place{test, kind, g.Spot}]++
	return g, parts
}

// sighting is a passage whose stack hasn't been looked up yet.
type sighting struct {
	test  string
	point *point
	kind  probe.Point
	stack call.Counters
}

func (s sighting) passage(plan *probe.Plan) *Passage {
	g := &Passage{Test: s.test, InTestFile: s.point.inTest, kind: s.kind, stack: s.stack.Stack(), plan: plan}
	g.Spot = probe.Spot{At: s.point.at, After: s.point.after, Family: g.stack.Family(plan.ModuleDir, plan.ModulePath)}
	return g
}

func (f *feeder) step(at unsafe.Pointer) {
	p := (*point)(at)
	if p.inTest {
		f.noteBeginning()
	}
	if f.isHot(p) {
		return
	}
	g, parts := f.pass(p, probe.AtStep, func(part Part) bool { return part.Step != nil })
	if parts != nil && g.InTestFile && g.N == 0 {
		f.epoch.Add(1)
	}
	for _, part := range parts {
		part.Step(g)
	}
}

// noteBeginning is how the start of a spec is seen.
func (f *feeder) noteBeginning() {
	test := f.test()
	if _, begun := f.begun.Load(test); begun || f.probe.Aside() {
		return
	}
	f.begun.Store(test, true)
	f.epoch.Add(1)
	for _, part := range f.parts {
		if part.Begins != nil && part.Concerns(test) {
			part.Begins(test)
		}
	}
}
