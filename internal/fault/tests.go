package fault

import (
	"os"
	"strings"
	"sync"
)

// SpecVariable is where flakekit's Ginkgo reporter, in the same process, puts the
// running spec's name and the texts of its containers, with unit separators between.
const SpecVariable = "FLAKEKIT_SPEC"

// tests knows which test is running.
type tests struct {
	mu         sync.Mutex
	variable   string
	name       string
	containers []string
}

func (t *tests) refresh() {
	if value := os.Getenv(SpecVariable); value != t.variable {
		texts := strings.Split(value, "\x1f")
		t.variable, t.name, t.containers = value, texts[0], texts[1:]
	}
}

func (t *tests) current() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refresh()
	return t.name
}

// label says which test a request was sent during. A Go test or subtest shows itself
// by sending one, and goes by the name of its function.
func (t *tests) label(x *exchange, r *Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refresh()
	if r.Caller == ByTest && !r.Detached && len(r.Frames) > 0 && !x.stack.has("github.com/onsi/ginkgo") {
		t.name, t.containers = r.Frames[len(r.Frames)-1].Func, nil
	}
	if r.During = t.name; r.Caller == ByTest {
		r.Containers = t.containers
	}
}
