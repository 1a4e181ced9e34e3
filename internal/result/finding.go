package result

import "encoding/json"

// Finding is a failure that flakekit hunt made happen and confirmed, or that came by itself.
type Finding struct {
	ID string `json:"id"`
	// Key is the same for it in other hunts, also after lines have moved. Reports of the first release have none.
	Key string `json:"key,omitempty"`
	// Fault is one of the hunt's, or "none" for a failure that came with no fault.
	Fault   string `json:"fault"`
	Package string `json:"package"`
	Test    string `json:"test"`
	// Site is the write that loses a conflict, and otherwise the line that fails.
	// Rivals are the controller's lines that have a part in that.
	Site   string   `json:"site"`
	Rivals []string `json:"rivals"`
	// Callers are the lines that reach Site, if it is in a helper.
	Callers []string `json:"callers,omitempty"`
	// Forced is set if only an artificial conflict failed it: under --strict, in a retry that
	// can't work, or where a chased log shows that its rival can win.
	Forced bool `json:"forced,omitempty"`
	// Summary says what the site does wrong, and to which object.
	Summary string `json:"summary"`
	// Location and Message are those of the test's failure.
	Location string `json:"location"`
	Message  string `json:"message"`
	// Failures counts the trials with that failure, of the Trials with the fault.
	Failures int `json:"failures"`
	Trials   int `json:"trials"`
	// ControlFailures and Controls are the same for the runs without it. A conflict needs none.
	ControlFailures int `json:"controlFailures,omitempty"`
	Controls        int `json:"controls,omitempty"`
	// Rate is the share of the runs with no fault that have the failure, if the fault is "none".
	Rate float64 `json:"rate,omitempty"`

	// Amplified says under which delay it has then come every time, if it has under any.
	Amplified string `json:"amplified,omitempty"`

	// Timing is set for the faults watch-lag, slow-controller and slow-test.
	Timing *Timing `json:"timing,omitempty"`
	// Start is set for slow-start, Order for test-order, and Error for api-errors.
	Start *LateStart  `json:"start,omitempty"`
	Order *TestOrder  `json:"order,omitempty"`
	Error *WriteError `json:"error,omitempty"`

	// Stall is set for slow-goroutine.
	Stall *Stall `json:"stall,omitempty"`

	// NewServers is empty if no run had warm servers.
	NewServers NewServers `json:"newServers,omitempty"`

	// Diagnosis is nil only in a report of the first release.
	Diagnosis *Diagnosis `json:"diagnosis,omitempty"`
	// Fix is the advice. It is empty if the cause is unknown.
	Fix      string `json:"fix"`
	Log      string `json:"log"`
	Timeline []Step `json:"timeline"`
	// Recipe is what flakekit replay needs.
	Recipe json.RawMessage `json:"recipe"`
}

// Timing is the delay under which a finding's test fails.
type Timing struct {
	// Kinds are those whose events or writes are delayed, and Sites the lines of the writes.
	Kinds []string `json:"kinds"`
	Sites []string `json:"sites,omitempty"`
	// Millis is the delay that the finding was confirmed with, and LeastMillis
	// about the shortest that fails the test.
	Millis      int64 `json:"millis"`
	LeastMillis int64 `json:"leastMillis"`
	// ControlFailures counts the same failure in the Controls, which had no delay.
	ControlFailures int `json:"controlFailures"`
	Controls        int `json:"controls"`
	// Cure is set for a test that failed in most controls. It says under which other delay
	// the test passes, and how often.
	Cure string `json:"cure,omitempty"`
	// Cause is what the traces show of the reason, as in Diagnosis.Why.
	Cause string `json:"cause"`
	// OperatorBug says how the controller misbehaved, if it did.
	OperatorBug string `json:"operatorBug,omitempty"`
}

// Stall is the one under which a finding's test fails.
type Stall struct {
	// Goroutine is "test", the name of the function that it runs, or the file:line of a function literal.
	Goroutine string `json:"goroutine"`
	// At is the line at which it stalls. That of a library begins with its import path.
	At     string `json:"at"`
	Millis int64  `json:"millis"`
}

// LateStart is the start-up under which a finding's test fails.
type LateStart struct {
	// Parts are such as "the webhook server".
	Parts []string `json:"parts"`
	// Millis and LeastMillis are as in Timing.
	Millis      int64 `json:"millis"`
	LeastMillis int64 `json:"leastMillis"`
}

// TestOrder is the order in which a finding's test, the victim, fails.
type TestOrder struct {
	// Polluter is the test that must come before it.
	Polluter string `json:"polluter"`
	// Sequence lists the specs and top-level Go tests of a run that fails.
	Sequence []string `json:"sequence"`
}

// WriteError is the controller's write after whose failure a finding's test fails.
type WriteError struct {
	Site string `json:"site"`
	// Way is "conflict", "500" or "lost-response".
	Way string `json:"way"`
}

// Step is a request, or other event, on the way to a finding's failure.
type Step struct {
	// Millis counts from the first step.
	Millis float64 `json:"millis"`
	// Rival is set if it isn't the test's own.
	Rival bool   `json:"rival,omitempty"`
	Site  string `json:"site"`
	// Action is such as "status update", and Result such as "version 12".
	Action string `json:"action"`
	Result string `json:"result"`
	// Refused marks the step that fails, and Delayed the one that flakekit held up.
	Refused bool `json:"refused,omitempty"`
	Delayed bool `json:"delayed,omitempty"`
	// Cached marks a read that a cache has answered.
	Cached bool `json:"cached,omitempty"`
	// Passing completes "in a passing run it", if the step differs there.
	Passing string `json:"passing,omitempty"`
}

// NewServers says whether a finding's failure has come with servers that its run started itself.
type NewServers string

// What new servers have shown.
const (
	NewServersFail    NewServers = "fail"
	NewServersPass    NewServers = "pass" // in the one or two runs that were made
	NewServersUntried NewServers = "untried"
)
