package fault

import (
	"net/http"
	"strings"
	"time"
)

// PlanVariable names the file that holds a probe's Plan, as JSON.
const PlanVariable = "FLAKEKIT_PLAN"

// Plan tells the probe in a test binary what to do.
type Plan struct {
	Package    string
	ModuleDir  string
	ModulePath string
	Trace      string // the file to append records to
	// Quiet leaves out the records of requests.
	Quiet bool
	// AnyHost allows faults on servers that aren't on loopback.
	AnyHost bool
	// Rules are in ParseRule's form.
	Rules   []string
	Seed    int64
	Targets []Target
	Delay   *Delay
}

// How a target's write is made to conflict.
const (
	// Force makes a competing write.
	Force = "force"
	// Race lets the real rival win, and changes nothing but timing.
	Race = "race"
)

// Occurrence is the Nth time, from 0, that a test writes through a call path.
// One goroutine's attempts on one object share the number, until one lands.
type Occurrence struct {
	Path string `json:"path"`
	N    int    `json:"n"`
}

// Target is a write that is to meet a conflict, at its first attempt only:
// disturbing every attempt would fail sound retries too.
type Target struct {
	Occurrence
	Mode string `json:"mode"`
	// Tries is how many occurrences, from N on, a Race may hold.
	Tries int `json:"tries,omitempty"`
	// From the write After on, rivals' writes to Resource are held until the target's
	// write comes. Name, if set, narrows that to one object.
	After    *Occurrence `json:"after,omitempty"`
	Resource string      `json:"resource,omitempty"`
	Name     string      `json:"name,omitempty"`
}

// Frame is a line of the user's code, relative to the module's root.
type Frame struct {
	At   string `json:"at"`
	Func string `json:"func"`
}

// Record is one line of a trace. It never holds a body or a credential.
type Record struct {
	// Package is set in the first record alone, which says that the hook is used.
	Package string `json:"package,omitempty"`

	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Server string    `json:"server,omitempty"`
	Request
	Frames []Frame `json:"frames,omitempty"` // innermost first
	// Goroutine is known for a test's requests. Detached says that the test started
	// it, and TestFunc is the Go test that it belongs to, if the stack shows that.
	Goroutine int    `json:"goroutine,omitempty"`
	Detached  bool   `json:"detached,omitempty"`
	TestFunc  string `json:"testFunc,omitempty"`
	// Unwinding is set for the clean-up of a test that has failed.
	Unwinding bool `json:"unwinding,omitempty"`
	N         int  `json:"n,omitempty"` // as in Occurrence
	// During is the spec, or the function of the Go test or subtest, that was running.
	// Containers are the spec's, for a test's requests.
	During     string   `json:"during,omitempty"`
	Containers []string `json:"containers,omitempty"`

	Lock    string `json:"lock,omitempty"` // the resourceVersion that a write insists on
	Code    int    `json:"code,omitempty"` // 0 if there was no response
	Kind    string `json:"kind,omitempty"`
	UID     string `json:"uid,omitempty"`
	Version string `json:"version,omitempty"`

	// Fault is Force or Race for a target's write, or a rule's fault or the Delay's
	// kind in a record of its own. Refused says why it could not be applied.
	Fault   string `json:"fault,omitempty"`
	Refused string `json:"refused,omitempty"`
	Rule    int    `json:"rule,omitempty"` // its place in Plan.Rules, from 1
}

// Path identifies the chain of calls that made the request.
func (r *Record) Path() string {
	lines := make([]string, len(r.Frames))
	for i, f := range r.Frames {
		lines[i] = f.At
	}
	return strings.Join(lines, " < ")
}

// Succeeded reports whether the server did as r asked.
func (r *Record) Succeeded() bool {
	return r.Code >= http.StatusOK && r.Code < http.StatusMultipleChoices
}

// Modifies reports whether r changes an object that exists, if it succeeds.
func (r Request) Modifies() bool { return r.Verb == Update || r.Verb == Patch || r.Verb == Apply }

// Reads reports whether r changes nothing.
func (r Request) Reads() bool { return r.Verb == Get || r.Verb == List || r.Verb == Watch }
