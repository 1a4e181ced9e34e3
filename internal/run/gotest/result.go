package gotest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Kind is the way in which something failed. The values are stored in reports.
type Kind string

// The kinds of failure.
const (
	Failed      Kind = "failed"
	Panic       Kind = "panic"
	DataRace    Kind = "data-race"
	Timeout     Kind = "timeout"
	BeforeSuite Kind = "before-suite"
	AfterSuite  Kind = "after-suite"
	BadExit     Kind = "bad-exit"
	Retried     Kind = "passed-on-retry"
)

// Test identifies a Go test or a Ginkgo spec within a package.
type Test struct {
	Name string `json:"name"`
	// Declared is a spec's file:line, as two specs may have one name.
	Declared string `json:"declared,omitempty"`
}

// Case is a test that ran. Skipped and never-reached tests have none.
type Case struct {
	Test
	Failed bool
}

// Failure is one thing that went wrong. A test that failed only because its
// subtests or specs did has none of its own.
type Failure struct {
	Test     Test   `json:"test,omitzero"` // zero if no test is to blame
	Kind     Kind   `json:"kind"`
	Location string `json:"location,omitempty"`
	// Caller is the test's own line that led to the Location, if that is in a helper outside the test files.
	Caller  string `json:"caller,omitempty"`
	Message string `json:"message"`
}

// InTest returns the line of the test itself at which it failed, as far as that is known.
func (f Failure) InTest() string { return cmp.Or(f.Caller, f.Location) }

// Result is what one run of a binary or command came to. It passed if there
// are no failures.
type Result struct {
	Cases    []Case
	Failures []Failure // in the order in which they happened
	Doubt    string    // why Cases may lack some tests
	Gap      string    // what was asked for and left untested
	Unearned string    // why it is no pass, though nothing failed
	Unrun    bool      // the process ended without running the testing package to its end
	Usage    string    // the complaint of a binary or shell that refused to start
	PortBusy string    // the first line of output about a port that was taken
	Dump     string    // the goroutines, after a timeout

	Wall time.Duration
	CPU  time.Duration

	serverSlow string // envtest's log of an attempt to start that failed
	beforePort int    // the failures that certainly came before PortBusy
}

// addCases counts a test once, however often it ran, and as failed if it ever was.
func (r *Result) addCases(cases ...Case) {
	index := make(map[Test]int, len(r.Cases)+len(cases))
	for i, c := range r.Cases {
		index[c.Test] = i
	}
	for _, c := range cases {
		if i, ok := index[c.Test]; ok {
			r.Cases[i].Failed = r.Cases[i].Failed || c.Failed
		} else {
			index[c.Test] = len(r.Cases)
			r.Cases = append(r.Cases, c)
		}
	}
}

func (r *Result) has(kinds ...Kind) bool {
	return slices.ContainsFunc(r.Failures, func(f Failure) bool { return slices.Contains(kinds, f.Kind) })
}

// maxMessage bounds a failure's message. The log has the rest.
const maxMessage = 4096

// colour matches the escape sequences that style text on a terminal.
var colour = regexp.MustCompile("\x1b\\[[0-9;]*[mK]")

func clip(message string) string {
	message = strings.TrimSpace(colour.ReplaceAllString(message, ""))
	if len(message) > maxMessage {
		message = message[:maxMessage] + "…"
	}
	return strings.ToValidUTF8(message, "\uFFFD")
}

// text collects lines up to a size.
type text struct {
	buf   []byte
	limit int
}

func (t *text) add(line []byte) {
	if room := t.limit - len(t.buf); room > 0 {
		t.buf = append(append(t.buf, line[:min(len(line), room)]...), '\n')
	}
}

func (t *text) String() string { return string(t.buf) }
