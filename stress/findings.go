package stress

import "encoding/json"

// Hunt is what flakekit hunt looked at.
type Hunt struct {
	Faults []string `json:"faults"`
	Strict bool     `json:"strict,omitempty"`
	// Dir is where the hunt's packages were resolved.
	Dir string `json:"dir"`
	// Trials counts the runs with a fault. Seconds is the time that they and the
	// controls took.
	Trials  int     `json:"trials"`
	Seconds float64 `json:"seconds"`
	// Sites holds each line at which a test writes with a resourceVersion.
	Sites []Site `json:"sites"`
}

// Site is a line at which a test writes, and the verdict on it.
type Site struct {
	Package string      `json:"package"`
	Site    string      `json:"site"`
	Verdict SiteVerdict `json:"verdict"`
	Reason  string      `json:"reason"`
	// Rivals are the lines at which others write the same objects.
	Rivals []string `json:"rivals"`
}

// SiteVerdict says whether a write can lose a race and fail its test.
type SiteVerdict string

// The verdicts on a site.
const (
	Racy      SiteVerdict = "race"      // it fails when its real rival wins
	Undecided SiteVerdict = "undecided" // see the reason
	Unguarded SiteVerdict = "unguarded" // it can't cope with a conflict, but no overlap could be made
	Sound     SiteVerdict = "sound"     // it copes with a conflict, or expects one
	NoRival   SiteVerdict = "no-rival"  // nobody else writes its objects
	Ignored   SiteVerdict = "ignored"   // by a //flakekit:ignore comment
)

// Finding is a failure that flakekit hunt made happen, and confirmed.
type Finding struct {
	ID      string   `json:"id"`
	Fault   string   `json:"fault"`
	Package string   `json:"package"`
	Test    string   `json:"test"`
	Site    string   `json:"site"`
	Rivals  []string `json:"rivals"`
	// Callers are the lines that reach Site, if it is in a helper.
	Callers []string `json:"callers,omitempty"`
	// Forced is set if only an artificial conflict failed it, under --strict.
	Forced bool `json:"forced,omitempty"`
	// Summary says what the site does wrong, and to which object.
	Summary string `json:"summary"`
	// Location and Message are those of the test's failure.
	Location string `json:"location"`
	Message  string `json:"message"`
	// Failures counts the trials with that failure, of the Trials with the conflict.
	Failures int `json:"failures"`
	Trials   int `json:"trials"`

	Fix      string `json:"fix"`
	Log      string `json:"log"`
	Timeline []Step `json:"timeline"`
	// Recipe is what flakekit replay needs.
	Recipe json.RawMessage `json:"recipe"`
}

// Step is a request for a finding's object.
type Step struct {
	// Millis counts from the first step.
	Millis float64 `json:"millis"`
	// Rival is set if it isn't the test's own.
	Rival bool   `json:"rival,omitempty"`
	Site  string `json:"site"`
	// Action is such as "update status", and Result such as "version 12".
	Action  string `json:"action"`
	Result  string `json:"result"`
	Refused bool   `json:"refused,omitempty"`
}
