package probe

import (
	"encoding/json"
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
	// AnyHost allows faults on servers that the run didn't start.
	AnyHost bool
	// Leaves asks for what each write changes, down to the last value.
	Leaves bool
	// Rules are in inject.ParseRule's form, and hold for the whole run.
	Rules []string
	Seed  int64
	// Orders hold each while one test runs, by the test's name.
	Orders map[string]Order
	// Sequence, if set, names the only specs and top-level Go tests to run, in their order.
	Sequence []string
	// UsualWaits is the longest that each wait has taken with no fault, by call path.
	// If it is nil, no wait is ended early.
	UsualWaits map[string]time.Duration
	// SatOut holds, by test, the call paths of the waits that have run out before, under the same orders.
	SatOut map[string][]string
	Survey Survey
}

// Survey says which of the points in Go code a run is to tell of, as each test reaches them.
type Survey int

// The surveys.
const (
	NoSurvey Survey = iota
	// SurveyFirsts tells of the first step of each family of goroutines, the first walk of a map, and the first reading of the clock.
	SurveyFirsts
	// SurveySteps tells of all steps too.
	SurveySteps
)

// onlyInCode reports whether a plan has acts, and all that it disturbs is at points in Go code.
func (p Plan) onlyInCode() (only bool) {
	for _, o := range p.Orders {
		if o.At != "" || o.Act.Fault != "" && !o.Act.InCode {
			return false
		}
		only = only || o.Act.InCode
	}
	return only
}

// Order says what is done while one test runs. The zero Order does nothing.
type Order struct {
	Hold    `json:"hold,omitzero"`
	Act     Act         `json:"act,omitzero"`
	Enforce Enforcement `json:"enforce,omitzero"`
	// Patient sits out every wait that Plan.SatOut doesn't have, however hopeless it looks.
	Patient bool `json:"patient,omitempty"`
}

// Disturbs reports whether the order asks for anything but patience.
func (o Order) Disturbs() bool { return o.At != "" || o.Act.Fault != "" }

// Act is for one fault's own code inside the suite. The probe only carries it.
type Act struct {
	Fault    string          `json:"fault"`
	Settings json.RawMessage `json:"settings"`
	// Lasts says that its effect may show only in a later test.
	Lasts bool `json:"lasts,omitempty"`
	// InCode says that it is done at points in Go code. Those know which test a goroutine works for, so tests may overlap.
	InCode bool `json:"inCode,omitempty"`
}

// NewAct returns one for a fault.
func NewAct[Settings any](fault string, settings Settings) Act {
	data, _ := json.Marshal(settings)
	return Act{Fault: fault, Settings: data}
}

// SettingsOf returns those of an order's Act, or the zero value if that isn't the fault's.
func SettingsOf[Settings any](o Order, fault string) (settings Settings) {
	if o.Act.Fault == fault {
		_ = json.Unmarshal(o.Act.Settings, &settings)
	}
	return settings
}

// Ability is something that a probe can do only if the suite, and the libraries that it is built from, allow.
type Ability string

// The abilities.
const (
	// NameTests tells the Go tests apart, and ArrangeTests puts tests and specs in another sequence.
	NameTests    Ability = "name tests"
	ArrangeTests Ability = "arrange tests"
	// DisturbRequests needs a server that the run has started.
	DisturbRequests Ability = "disturb requests"
	// DisturbControllers needs those to run in the tests' own process.
	DisturbControllers Ability = "disturb controllers"
	// StepWaits steps through the tests' polling loops, and HoldStarts holds the parts of a manager.
	StepWaits  Ability = "step waits"
	HoldStarts Ability = "hold starts"
	// StartControllers gives an envtest those of Kubernetes.
	StartControllers Ability = "start controllers"
)

// SettingsByTest returns those of each order that has an Act of a fault's.
func SettingsByTest[Settings any](plan Plan, fault string) map[string]Settings {
	all := map[string]Settings{}
	for test, order := range plan.Orders {
		if order.Act.Fault == fault {
			all[test] = SettingsOf[Settings](order, fault)
		}
	}
	return all
}
