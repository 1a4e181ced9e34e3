// Package experiment is how flakekit comes to know anything. An Experiment sets the runs of a test with an intervention
// beside those with its sham, and one Tally reads the two. The rest serves that: a History of the runs so far, the
// packing of many tests' questions into one run, and the search for the least intervention that does it.
//
// It starts no process and keeps no state but the history, so a hunt can be journalled and simulated.
package experiment

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

// Stage says when a question is worth a run of its own. See History.Pack.
type Stage int

// The stages.
const (
	Screen  Stage = iota // it may bring up a new failure
	Narrow               // the next question depends on its answer
	Confirm              // any other question about a failure or a write
	Spare                // a screen that can wait for a place in another run
)

// Screens reports whether a question of that stage may bring up a new failure.
func (s Stage) Screens() bool { return s == Screen || s == Spare }

// Question is something to find out about one test.
type Question struct {
	// Fault is empty for a control.
	Fault string `json:"fault,omitempty"`
	Stage Stage  `json:"stage"`
	// Test is the test whose outcome answers the question. Orders has an entry for that test, and for each
	// other test that must be disturbed, or left alone.
	Test   string                 `json:"test"`
	Orders map[string]probe.Order `json:"orders"`
	// Company holds orders for other tests that go with it. Its answers are the same question's with them or without.
	Company map[string]probe.Order `json:"company,omitempty"`
	// Risky says that the test is likely to fail, and so to spoil the answers of tests that share its objects.
	Risky bool `json:"risky,omitempty"`
	// Whole asks for a run of the whole suite, and Fresh for one with new servers.
	Whole bool `json:"whole,omitempty"`
	Fresh bool `json:"fresh,omitempty"`
	// Varies says that its orders change from run to run. All such questions of one fault about one test then
	// count as one, when it comes to whether that is under way or is stuck.
	Varies bool `json:"varies,omitempty"`
	// ForChance says that it follows up a failure which also comes by itself.
	ForChance bool `json:"forChance,omitempty"`
	// Optional says that it is asked only while there is time to spare.
	Optional bool `json:"optional,omitempty"`
	// Explains says that it is asked to find the cause of a finding. What its tests do then is evidence of nothing else.
	Explains bool `json:"explains,omitempty"`
	// Sequence is as in probe.Plan. A question with a Sequence takes a run of its own, which answers no other
	// question.
	Sequence []string `json:"sequence,omitempty"`
}

// Order returns the one for the question's own test.
func (q Question) Order() probe.Order { return q.Orders[q.Test] }

// AllOrders returns those that a run must have for the question.
func (q Question) AllOrders() map[string]probe.Order {
	if q.Company == nil {
		return q.Orders
	}
	return OrdersOf([]Question{q})
}

// With returns the question with a change to each of its orders.
func (q Question) With(change func(*probe.Order)) Question {
	orders := map[string]probe.Order{}
	for test, order := range q.Orders {
		change(&order)
		orders[test] = order
	}
	q.Orders = orders
	return q
}

// Control returns the question whether a test fails when it, and the tests that others has orders for, are
// left alone.
func Control(test string, others map[string]probe.Order) Question {
	q := Question{Stage: Confirm, Test: test, Orders: map[string]probe.Order{}}
	for other := range others {
		q.Orders[other] = probe.Order{}
	}
	q.Orders[test] = probe.Order{Patient: true}
	return q
}

// key is the same for questions that give the same orders to the same tests, apart from Order.Patient.
func (q Question) key() string {
	key := strconv.AppendBool(strconv.AppendQuote(nil, q.Test), q.Explains)
	for _, test := range slices.Sorted(maps.Keys(q.Orders)) {
		order := q.Orders[test]
		key = fmt.Appendf(key, " %q %v %v %s %s", test, order.Hold, order.Enforce, order.Act.Fault, order.Act.Settings)
	}
	for _, test := range q.Sequence {
		key = strconv.AppendQuote(key, test)
	}
	return string(key)
}

// Repeats reports whether q is the same question as another, however patiently each is asked.
func (q Question) Repeats(other Question) bool { return q.key() == other.key() }

// Trial is one run, as the journal has it.
type Trial struct {
	Package string `json:"package"`
	// Folder is below the report folder.
	Folder string `json:"folder"`
	// First is set for the controls that a hunt begins with.
	First bool `json:"first,omitempty"`
	// Repeats is set for a plain run of quick tests. It counts the runs like it that it stands for.
	Repeats int `json:"repeats,omitempty"`
	// Warm says that it has leased warm servers.
	Warm bool          `json:"warm,omitempty"`
	Took time.Duration `json:"took,omitempty"`
	// Part holds the flags that chose the trial's tests, if it ran only a part of the suite.
	Part     []string       `json:"part,omitempty"`
	Asked    []Question     `json:"asked,omitempty"`
	Outcomes trace.Outcomes `json:"outcomes"`
	// Events complete its trace, for a diagnosis, and say where its specs are declared.
	Events []gotest.Event `json:"events,omitempty"`
}

// Sequence returns the order that its tests were put in, or nil if they ran in their own.
func (t *Trial) Sequence() []string {
	if len(t.Asked) == 0 {
		return nil
	}
	return t.Asked[0].Sequence
}

// Answer is one test's outcome in one trial.
type Answer struct {
	*trace.Outcome
	Trial *Trial
	// Number is the trial's place in the history, and Place the outcome's in the trial.
	Number, Place int
}

// Explains reports whether its test had an order from a question that Explains.
func (a Answer) Explains() bool {
	return slices.ContainsFunc(a.Trial.Asked, func(q Question) bool {
		_, ordered := q.Orders[a.Test]
		return q.Explains && ordered
	})
}

// FollowsExplaining reports whether an earlier test of its run has answered a question that Explains.
func (a Answer) FollowsExplaining() bool {
	return slices.ContainsFunc(a.Trial.Asked, func(q Question) bool {
		return q.Explains && a.Trial.Outcomes[:a.Place].Of(q.Test) != nil
	})
}

// Mark is what makes two failures the same: the test and the line.
type Mark struct{ Test, Location string }

// Mark returns the mark of the answer's failure. The answer must have a failure.
func (a Answer) Mark() Mark { return Mark{a.Test, a.Failure.Location} }

// OrdersOf returns those of a run that asks some questions.
func OrdersOf(questions []Question) map[string]probe.Order {
	orders := map[string]probe.Order{}
	for _, q := range questions {
		maps.Copy(orders, q.Company)
		maps.Copy(orders, q.Orders)
	}
	return orders
}

// IsTwinOf reports whether an answer has failed at the same line as another's failure, in subtests of one Go test.
func (a Answer) IsTwinOf(b Answer) bool {
	top := func(test string) string {
		name, _, _ := strings.Cut(test, "/")
		return name
	}
	return a.Failure != nil && !a.Spec && top(a.Test) == top(b.Test) && a.Failure.Location == b.Failure.Location && a.Failure.Caller == b.Failure.Caller
}
