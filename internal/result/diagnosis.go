package result

import "slices"

// Diagnosis says why a finding's test fails.
type Diagnosis struct {
	Cause Cause `json:"cause"`
	Blame Blame `json:"blame"`
	// At is the line to change, as file:line. It is empty if the blame is unknown.
	At string `json:"at"`
	// Why says in a sentence what happened.
	Why string `json:"why"`
	// Proof says how the cause is known. It is empty for an unknown cause, and in the reports of the first two releases.
	Proof Proof `json:"proof,omitempty"`
	// Evidence gives the runs of an intervention in words.
	Evidence string `json:"evidence,omitempty"`
	// Error is the server's message, if the test has failed on a write that was refused for more than a conflict.
	Error string `json:"error,omitempty"`
	// Waits are what the test could wait for at the line to change, the best first.
	Waits []Wait `json:"waits,omitempty"`
}

// Proof is a way in which a cause is known.
type Proof string

// The proofs.
const (
	ProofIntervention Proof = "intervention" // the failure went away when the order that it names was enforced
	ProofPatch        Proof = "patch"        // a patch was shown to hold
	ProofTrace        Proof = "trace"        // the trace itself shows it, as for a 409
)

// Wait is something that a test can see, and that shows that it may go on.
type Wait struct {
	For Sign `json:"for"`
	// After says that the wait comes after the line to change, and not before it.
	After bool `json:"after,omitempty"`
	// Kind is that of the object to look at. Lines are those at which the test names that object, the nearest first.
	Kind  string   `json:"kind,omitempty"`
	Lines []string `json:"lines,omitempty"`
	// Field is such as "status.phase", or a condition's type. Value is a finalizer, or a condition's status.
	Field string `json:"field,omitempty"`
	Value string `json:"value,omitempty"`
}

// Sign is a sort of thing to wait for.
type Sign string

// The signs.
const (
	SignExists    Sign = "exists"
	SignGone      Sign = "gone"
	SignFinalizer Sign = "finalizer"
	SignCondition Sign = "condition"
	SignField     Sign = "field"    // it is no longer empty
	SignCached    Sign = "cached"   // the manager's cache has the object
	SignAccepted  Sign = "accepted" // the server would accept the line's create
	SignWebhook   Sign = "webhook"  // the webhook server answers
	SignSynced    Sign = "synced"   // the manager's cache has started
)

// Cause is a kind of flake.
type Cause string

// The causes.
const (
	CauseUnretriedWrite Cause = "unretried-write" // a write lost to its rival, and nothing retries it
	CauseBrokenRetry    Cause = "broken-retry"    // it is retried in a way that can't succeed
	CauseExhaustedRetry Cause = "exhausted-retry" // the retry is right, but a busy rival wins every attempt
	CauseEarlyAssertion Cause = "early-assertion" // the test checked before the controller had acted
	CauseEarlyAction    Cause = "early-action"    // the test wrote before the controller had seen or done something
	CauseStaleRead      Cause = "stale-read"      // the test read a cache that was behind
	CauseEventOrder     Cause = "event-order"     // the controller saw one kind before another, and never looked again
	CauseMissedState    Cause = "missed-state"    // the test needs a state that passes, or has to get there first
	CauseTightTimeout   Cause = "tight-timeout"   // all went right, and more time would have been enough
	CauseLeftover       Cause = "leftover"        // an earlier test's objects or clean-up were still at work
	CauseTestOrder      Cause = "test-order"      // it passes or fails by which tests ran before it
	CauseNotReady       Cause = "not-ready"       // a webhook, cache or controller had not started
	CauseDroppedError   Cause = "dropped-error"   // a controller's write failed, and it never made up for it
	CauseLostUpdate     Cause = "lost-update"     // one writer overwrote another's change from an old copy
	CauseRepeatedAction Cause = "repeated-action" // a controller did again what it had done
	CauseMapOrder       Cause = "map-order"       // it depends on the order in which a map is walked
	CauseClockEdge      Cause = "clock-edge"      // it fails if a second ends between two readings of the clock
	CauseDataRace       Cause = "data-race"       // the race detector has reported it
	CauseUnknown        Cause = "unknown"         // the evidence shows none of these
)

// Patchable reports whether flakekit fix may have a patch for it.
func (d Diagnosis) Patchable() bool {
	rewritten := []Cause{CauseUnretriedWrite, CauseBrokenRetry, CauseExhaustedRetry, CauseEarlyAssertion, CauseStaleRead}
	return d.Blame != BlameOperator && (len(d.Waits) > 0 || slices.Contains(rewritten, d.Cause))
}

// Blame says whose code is to be changed.
type Blame string

// Who can be to blame.
const (
	BlameTest     Blame = "test"
	BlameOperator Blame = "operator"
	BlameUnknown  Blame = "unknown"
)
