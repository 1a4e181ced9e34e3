package probe

import (
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/flakekit/flakekit/internal/call"
)

// SpecVariable is where flakekit's Ginkgo reporter, in the same process, puts the
// running spec's name.
const SpecVariable = "FLAKEKIT_SPEC"

// Tests knows which test is running. The hook in the testing package calls its methods.
type Tests struct {
	// These are called with no lock held.
	changed, failed, ended func()
	paused                 func(test string)
	listener               Listener
	// ordered says that parallel tests take turns.
	ordered  bool
	sequence []string // as in Plan

	mu      sync.Mutex
	running []goTest // in the order of entering
	// endedSpec is the last spec of a suite that is over, which the variable still names.
	endedSpec string
}

// Listener is told of the Go tests, on their own goroutines. Any of its functions may be nil.
type Listener struct {
	// Enters is called with Tests.Enter, Resumes with Tests.Resume, and End with Tests.End.
	Enters, Resumes func(test string)
	End             func()
}

// Listen is called before any test begins.
func (t *Tests) Listen(l Listener) { t.listener = l }

type goTest struct {
	name      string
	goroutine int
}

// Enter is called on a Go test's goroutine when it begins, or goes on after t.Parallel.
func (t *Tests) Enter(name string) {
	t.mu.Lock()
	t.running = append(t.running, goTest{name, call.Goroutine()})
	t.mu.Unlock()
	t.changed()
	if t.listener.Enters != nil {
		t.listener.Enters(name)
	}
}

// Pause is called when a Go test calls t.Parallel.
func (t *Tests) Pause(name string) {
	t.Leave(name)
	t.paused(name)
}

// Resume is called when a parallel test is about to ask for its turn.
func (t *Tests) Resume(name string) {
	if t.listener.Resumes != nil {
		t.listener.Resumes(name)
	}
}

// Leave is called when a Go test ends.
func (t *Tests) Leave(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = slices.DeleteFunc(t.running, func(test goTest) bool { return test.name == name })
	t.endedSpec = os.Getenv(SpecVariable)
}

// Fail is called when the running test or spec fails.
func (t *Tests) Fail() { t.failed() }

// End is called when all tests have ended, before TestMain goes on.
func (t *Tests) End() {
	t.ended()
	if t.listener.End != nil {
		t.listener.End()
	}
}

// AtATime returns how many parallel tests may run at once. They take turns under orders for a controller's
// requests, since those can't be shared out among tests that overlap.
func (t *Tests) AtATime(wanted int) int {
	if t.ordered {
		return 1
	}
	return wanted
}

// Arrange takes the names of the tests that are about to run. It returns the indices of those
// that are to, in their order.
func (t *Tests) Arrange(names []string) (indices []int) {
	byName := map[string][]int{}
	for i, name := range names {
		byName[plainName(name)] = append(byName[plainName(name)], i)
		if t.sequence == nil {
			indices = append(indices, i)
		}
	}
	for _, name := range t.sequence {
		indices = append(indices, byName[plainName(name)]...)
		delete(byName, plainName(name))
	}
	return indices
}

// plainName leaves out what differs between a spec's name in Ginkgo and in a report: the
// spaces around an empty container's text, and the end of a very long one.
func plainName(name string) string {
	name = strings.Join(strings.Fields(name), " ")
	return name[:min(len(name), 4096)]
}

// current returns "" outside any test, and if several run at once.
func (t *Tests) current() string { return t.of(0) }

// of returns the test that a goroutine works for.
func (t *Tests) of(goroutine int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if spec := os.Getenv(SpecVariable); spec != "" && spec != t.endedSpec {
		return spec
	}
	for _, test := range t.running {
		if test.goroutine == goroutine {
			return test.name
		}
	}
	if len(t.running) == 0 {
		return ""
	}
	last := t.running[len(t.running)-1].name
	for _, test := range t.running {
		// When tests take turns, the others are only waiting for their subtests.
		if !t.ordered && !strings.HasPrefix(last+"/", test.name+"/") {
			return ""
		}
	}
	return last
}

// Served returns the test that a goroutine works for, given the Go test that has started it, or "" for none. What a test
// has started serves its subtests and specs while they run.
func (t *Tests) Served(starter string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if spec := os.Getenv(SpecVariable); spec != "" && spec != t.endedSpec {
		return spec
	}
	served := starter
	for _, test := range t.running {
		switch {
		case isBelow(test.name, served):
			served = test.name
		case isBelow(test.name, starter): // Several overlap.
			return starter
		}
	}
	return served
}

func isBelow(test, parent string) bool {
	return parent == "" || len(test) > len(parent) && test[len(parent)] == '/' && strings.HasPrefix(test, parent)
}
