package call

import (
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Who sent a request.
const (
	ByTest       = "test"
	ByController = "controller"
	ByUnknown    = "unknown"
)

// Stack is the goroutine that a request is sent from. A RoundTripper runs on
// it, which is how a test is told from a controller that shares its client.
type Stack struct {
	Caller   string
	Detached bool    // a goroutine that a test started
	frames   []frame // innermost first
}

type frame struct {
	function string
	location string
	owner    string // ByTest or ByController, if the function shows whose goroutine this is
	// closure is set for one that a test function or a Ginkgo container declares.
	closure bool
	// family is from familyOf.
	family string
}

var owners = []struct{ prefix, owner string }{
	{"testing.", ByTest},
	{"github.com/onsi/ginkgo", ByTest},
	{"github.com/stretchr/testify/assert.", ByTest}, // It polls on goroutines of its own.
	{"sigs.k8s.io/controller-runtime/pkg/internal/controller", ByController},
	{"sigs.k8s.io/controller-runtime/pkg/manager", ByController},
	{"sigs.k8s.io/controller-runtime/pkg/cache", ByController},
	{"sigs.k8s.io/controller-runtime/pkg/internal/source", ByController},
	{"sigs.k8s.io/controller-runtime/pkg/source", ByController},
	{"knative.dev/pkg/controller.", ByController},
	{"k8s.io/client-go/tools/cache", ByController},
	{"k8s.io/client-go/tools/leaderelection", ByController},
	{"k8s.io/client-go/tools/record", ByController},
	{"k8s.io/client-go/tools/events", ByController},
	{"k8s.io/apimachinery/pkg/util/wait.BackoffUntil", ByController}, // a client-go worker or scheduler
	{"net/http.serverHandler", ByController},                         // a webhook
}

var (
	testClosure = regexp.MustCompile(`\.(Test[^a-z.][^.]*|init|glob\.)\.(func|gowrap)\d`)
	frameCache  sync.Map // program counter to frame
)

// Counters is a stack whose frames haven't been looked up yet, which is most of the cost.
type Counters []uintptr

// Here returns those of its caller.
func Here() Counters {
	pcs := make([]uintptr, 64)
	n := runtime.Callers(2, pcs)
	for n == len(pcs) {
		pcs = make([]uintptr, 4*n)
		n = runtime.Callers(2, pcs)
	}
	return pcs[:n]
}

// Stack looks them up, but doesn't find out whose goroutine that is.
func (pcs Counters) Stack() *Stack {
	s := &Stack{Caller: ByUnknown, frames: make([]frame, 0, len(pcs))}
	for _, pc := range pcs {
		s.frames = append(s.frames, frameAt(pc))
	}
	return s
}

// Capture returns the stack of its caller.
func Capture() *Stack {
	s := Here().Stack()
	// The outermost frame decides: a Reconcile that a test calls is the test's.
	closure := false
	for _, f := range s.frames {
		closure = closure || f.closure
		if f.owner != "" {
			s.Caller = f.owner
		}
	}
	switch {
	case s.Caller != ByUnknown:
	case startedByController():
		s.Caller = ByController
	case closure:
		s.Caller, s.Detached = ByTest, true
	}
	return s
}

func frameAt(pc uintptr) frame {
	if cached, ok := frameCache.Load(pc); ok {
		return cached.(frame)
	}
	found, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	f := frame{function: found.Function, location: found.File + ":" + strconv.Itoa(found.Line), closure: testClosure.MatchString(found.Function)}
	f.owner = ownerOf(f.function)
	f.family = familyOf(found)
	frameCache.Store(pc, f)
	return f
}

// ownerOf returns whose goroutine a function runs on, or "" if it may be anybody's.
func ownerOf(function string) string {
	for _, o := range owners {
		if strings.HasPrefix(function, o.prefix) {
			return o.owner
		}
	}
	return ""
}

// Has reports whether some function on the stack has a name that begins so.
func (s *Stack) Has(prefix string) bool {
	return slices.ContainsFunc(s.frames, func(f frame) bool { return strings.HasPrefix(f.function, prefix) })
}

// Goroutine returns the id of its caller's. It reads the heading of a stack trace, as there is no other way.
func Goroutine() int {
	heading := make([]byte, 40)
	id, _ := strconv.Atoi(strings.Fields(string(heading[:runtime.Stack(heading, false)]))[1])
	return id
}

// OwnPackages are never the user's code, even when flakekit tests its examples.
const OwnPackages = "github.com/flakekit/flakekit/"

const maxUserFrames = 8

// UserFrames returns the user's lines that led to a request. Those inside the
// HTTP client are transports that the user has wrapped around it.
func (s *Stack) UserFrames(dir, module string) []Frame {
	var frames []Frame
	for _, f := range s.frames {
		if f.function == "net/http.send" {
			frames = nil
		}
		at, ours := inModule(f.location, dir, module)
		own, isOwn := strings.CutPrefix(f.function, OwnPackages)
		if ours && len(frames) < maxUserFrames && (!isOwn || !strings.HasPrefix(own, "testkit.") && !strings.HasPrefix(own, "testkit/")) {
			frames = append(frames, Frame{at, f.function[strings.LastIndexByte(f.function, '/')+1:]})
		}
	}
	return frames
}

// PathSeparator comes between the lines of a call path.
const PathSeparator = " < "

// Frame is a line of the user's code, relative to the module's root.
type Frame struct {
	At   string `json:"at"`
	Func string `json:"func"`
}

// InEnvtest reports whether it is envtest that calls, as it starts or stops the servers.
func (s *Stack) InEnvtest() bool { return s.Has("sigs.k8s.io/controller-runtime/pkg/envtest.") }
