package probe

import (
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/call"
)

// What a Record tells of, other than a request.
const (
	// Arrived is a watch event.
	Arrived = "event"
	// Held and Released are the two ends of a hold. A held event has no Arrived.
	Held     = "hold"
	Released = "release"
	// Waited is a wait of the test's, from its start to its end.
	Waited = "wait"
	// Stopped is a wait that an Enforcement has put into the test. It RanOut if what it was for didn't come.
	Stopped = "stop"
	// Failed is the moment at which a test first failed.
	Failed = "failure"
	// Cached is a get or a list that a controller-runtime cache answered. It has a Kind and no Resource.
	Cached = "cached"
	// Reconciled is one call of a controller's Reconcile, which is called a pass.
	Reconciled = "pass"
	// Started is the start of a part of a manager, from when it was due until it was ready.
	Started = "start"
	// Acted is something that a fault's own code has done, other than to a request.
	Acted = "act"
	// Reached is a point in Go code that a survey has met, and Passed one that a goroutine has met while another was stalled.
	Reached = "reached"
	Passed  = "passed"
	// Followed is one in the user's code that a goroutine has met soon after its own stall.
	Followed = "followed"
	// WentParallel is a Go test's call of Parallel.
	WentParallel = "parallel"
	// Untraced is a write of envtest's or of a suite's own injector, which is no part of any test.
	Untraced = "untraced"
)

// The parts of a manager. The last two are followed by a resource, or a controller's name.
const (
	WebhookPart    = "webhook"
	CachePart      = "cache"
	SyncPart       = "sync "
	ControllerPart = "controller "
)

// What a fault's own code can do to a request.
const (
	// Force is a competing write of flakekit's own, before a test's write.
	Force = "force"
	// Race lets the real rival win, and changes nothing but timing. Outrun does so at every attempt.
	Race   = "race"
	Outrun = "outrun"

	// ByConflict is a real one, for a controller's write that names a resourceVersion.
	ByConflict = "conflict"
	// ByServerError is for a write that isn't made, and ByLostResponse for one that is made, and whose sender gets an error.
	ByServerError  = "500"
	ByLostResponse = "lost-response"
	// NoError lets a controller's write through, but keeps the test waiting as after an error.
	NoError = "no-error"
)

// Foreign says why the requests to a server get no fault.
const Foreign = "the run didn't start that server, and --use-cluster wasn't given"

// Leaf is one value of an object. The items of a list share its field, since their places depend on
// what others have added.
type Leaf struct {
	// Field is such as "spec.containers.image". Protobuf has only numbers, as in "spec.#1".
	Field string `json:"field"`
	// Sum is a checksum of the value, which may be a secret.
	Sum uint32 `json:"sum"`
	// Gone says that a write has taken the value away.
	Gone bool `json:"gone,omitempty"`
}

// Mark is something that an object has since a write, and that a test could wait for. It is a finalizer, with its name
// for the Value; a condition, with its status; or any other field that is no longer empty, with no Value.
type Mark struct {
	// Field is as in Record.Changed.
	Field string `json:"field"`
	Value string `json:"value,omitempty"`
}

// FinalizersField is the Field of a finalizer's Mark.
const FinalizersField = "metadata.finalizers"

// Item is an object in a list.
type Item struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Version   string `json:"version"`
}

// Record is one line of a trace. It never holds an object's data or a credential.
type Record struct {
	// Package is set in the first record alone, which says that the hook is used.
	Package string `json:"package,omitempty"`
	// What is empty for a request, and for a rule's fault.
	What string `json:"what,omitempty"`

	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Server string    `json:"server,omitempty"`
	call.Request
	Frames []call.Frame `json:"frames,omitempty"` // innermost first
	// During is the spec, Go test or subtest that was running. It is empty outside
	// them, and for a controller while several Go tests run at once.
	During string `json:"during,omitempty"`
	// Goroutine is known for a test's requests. Detached says that the test started it.
	Goroutine int  `json:"goroutine,omitempty"`
	Detached  bool `json:"detached,omitempty"`
	// N counts, from 0, the writes that a test has made through this call path before. One goroutine's attempts on one
	// object share the number, until one lands.
	N int `json:"n,omitempty"`
	// Looped is set for a test's request inside a wait or client-go's retry.
	Looped bool `json:"looped,omitempty"`

	Lock string `json:"lock,omitempty"` // the resourceVersion that a write insists on
	Code int    `json:"code,omitempty"` // 0 if there was no response
	// Complaint is the server's message for a test's write that it has refused as invalid, forbidden or for an error of its own.
	Complaint string `json:"complaint,omitempty"`
	Kind      string `json:"kind,omitempty"`
	UID       string `json:"uid,omitempty"`
	Version   string `json:"version,omitempty"`
	// Listed holds the first UIDs in the answer to a test's list: its objects', and their owners'.
	Listed []string `json:"listed,omitempty"`
	// Items are the newest objects in the answer to a test's list, without those that are ByServer.
	Items []Item `json:"items,omitempty"`
	// ByServer says that kube-apiserver itself has written the object.
	ByServer bool `json:"byServer,omitempty"`
	// Leaves are what a write has changed or, if it met a conflict, would have. They are there only if the Plan
	// asks for them, and never for a controller.
	Leaves []Leaf `json:"leaves,omitempty"`
	// Changed names the first fields that a write changed, such as "status.phase".
	Changed []string `json:"changed,omitempty"`
	// Marks are those that the object lacked before the write.
	Marks []Mark `json:"marks,omitempty"`
	// DryRun says that a write has only asked what the server would answer.
	DryRun bool `json:"dryRun,omitempty"`
	// Gone is set for the event of a deletion.
	Gone bool `json:"gone,omitempty"`

	// Pass is a number that a pass shares with its reads and writes.
	Pass int `json:"pass,omitempty"`
	// Part is the part of a manager that starts, or that made a pass. A pass has its key in Name.
	Part string `json:"part,omitempty"`
	// Erred and Requeue are what a pass returned.
	Erred   bool          `json:"erred,omitempty"`
	Requeue time.Duration `json:"requeue,omitempty"`
	// Limit is a wait's timeout, if that is known. Lasting is set for one like Consistently.
	Limit   time.Duration `json:"limit,omitempty"`
	Lasting bool          `json:"lasting,omitempty"`

	// Spot is set for what has happened at a point in Go code. N then counts the earlier passes of that spot in the test.
	Spot *Spot `json:"spot,omitempty"`
	// Since is how long the outermost test had been running, at a reading of the clock.
	Since time.Duration `json:"since,omitempty"`

	// Holdable is the point at which this could be held or, in a hold, was.
	Holdable Point `json:"holdable,omitempty"`
	// Foreign says that it went to a server which gets no fault.
	Foreign bool `json:"foreign,omitempty"`
	// Fault is what was done to a request, such as Force, or a rule's fault in a record of its own. Refused says
	// why that could not be done.
	Fault   string `json:"fault,omitempty"`
	Refused string `json:"refused,omitempty"`
	Rule    int    `json:"rule,omitempty"` // its place in Plan.Rules, from 1
	// Injected is the fault that a rule gave a request.
	Injected string `json:"injected,omitempty"`

	// Hold is a number that the two ends of a hold share.
	Hold int `json:"hold,omitempty"`
	// Stall, in a release, is the stall that a busy machine would need for the same effect.
	Stall time.Duration `json:"stall,omitempty"`
	// Overtaken, in a release, is when the test last went on without the held thing.
	Overtaken *time.Time `json:"overtaken,omitempty"`
	// Cut is set for a wait that was ended before its timeout, as it looked hopeless, and for
	// a failure that came behind a barrier, while things were still changing.
	Cut bool `json:"cut,omitempty"`
	// Foreseen says of a wait that was cut that it is known not to succeed: it has been sat out before, or it
	// polls a value that can't change.
	Foreseen bool `json:"foreseen,omitempty"`
	// RanOut says that a wait has taken its whole timeout, without the time that was given back to it.
	RanOut bool `json:"ranOut,omitempty"`
}

// IsRequest reports whether r tells of a request that was sent.
func (r *Record) IsRequest() bool { return r.What == "" && r.Rule == 0 && r.Verb != "" }

// Path identifies the chain of calls that made the request.
func (r *Record) Path() string {
	lines := make([]string, len(r.Frames))
	for i, f := range r.Frames {
		lines[i] = f.At
	}
	return strings.Join(lines, call.PathSeparator)
}

// Scope returns the scope that r is in.
func (r *Record) Scope() Scope {
	if r.Part != "" {
		return Scope{Resource: r.Part}
	}
	if r.Verb == call.Watch {
		return Scope{Resource: r.Qualified()}
	}
	return Scope{r.Qualified(), r.Path()}
}

// Succeeded reports whether the server did as r asked.
func (r *Record) Succeeded() bool {
	return r.Code/100 == 2
}
