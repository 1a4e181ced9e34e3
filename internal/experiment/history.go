package experiment

import (
	"fmt"
	"slices"
	"strings"
)

// A question is given up after this many runs in a row with no answer: mostUnreached if no reason shows, and
// mostBlocked if the same earlier test failed each time.
const mostUnreached, mostBlocked = 2, 5

// History is the trials of one package. Its zero value is empty.
type History struct {
	Trials []*Trial
	// Chased is as in Tally.
	Chased bool

	tests    []string
	listed   map[string]bool     // in tests
	answers  map[string][]Answer // by test, including answers that don't count
	asks     map[string][]ask    // by the question's key
	askedOf  map[string][]ask    // by the question's test
	failures [][]Answer          // by trial
	// survived holds the pairs in which the later test has passed after the other had failed. blocked holds
	// the pairs in which that failure has left the later test without an answer.
	survived, blocked map[pair]bool
	groups            map[string][]string // by test, its groups in the first controls
	needWhole         map[string]bool
	// unlisted counts, by test, the passes that have no answer of their own. See Trial.Repeats.
	unlisted map[string]int
}

type pair struct{ failed, later string }

type ask struct {
	Question
	number int
}

// Add appends a trial.
func (h *History) Add(t *Trial) {
	if h.answers == nil {
		*h = History{
			Chased:  h.Chased,
			answers: map[string][]Answer{}, asks: map[string][]ask{}, askedOf: map[string][]ask{},
			survived: map[pair]bool{}, blocked: map[pair]bool{}, groups: map[string][]string{}, needWhole: map[string]bool{}, listed: map[string]bool{}, unlisted: map[string]int{},
		}
	}
	number := len(h.Trials)
	h.Trials = append(h.Trials, t)
	if t.Sequence() != nil {
		h.failures = append(h.failures, nil)
		h.asks[t.Asked[0].key()] = append(h.asks[t.Asked[0].key()], ask{t.Asked[0], number})
		return
	}
	var failures []Answer
	for place := range t.Outcomes {
		a := Answer{&t.Outcomes[place], t, number, place}
		// A test that runs only once an earlier one has been cured can't be hunted.
		if !h.listed[a.Test] && !a.FollowsExplaining() {
			h.listed[a.Test] = true
			h.tests = append(h.tests, a.Test)
		}
		h.answers[a.Test] = append(h.answers[a.Test], a)
		h.unlisted[a.Test] += max(t.Repeats-1, 0)
		if t.First && a.Group != "" {
			h.groups[a.Test] = append(h.groups[a.Test], fmt.Sprint(number, " ", a.Group))
		}
		if a.Failure != nil {
			failures = append(failures, a)
			continue
		}
		for _, failed := range failures {
			h.survived[pair{failed.Test, a.Test}] = true
		}
	}
	h.failures = append(h.failures, failures)
	for _, q := range t.Asked {
		key := q.key()
		h.asks[key] = append(h.asks[key], ask{q, number})
		h.askedOf[q.Test] = append(h.askedOf[q.Test], ask{q, number})
		_, ran := h.answerIn(number, q.Test)
		if blocker, found := h.blocker(number, q.Test); found {
			h.blocked[pair{blocker, q.Test}] = true
		} else if !ran && t.Part != nil {
			h.needWhole[q.Test] = true
		}
	}
	for _, a := range failures {
		if t.Part != nil && !a.Explains() && h.brokenByPart(a) {
			h.needWhole[a.Test] = true
		}
	}
}

// brokenByPart reports whether a failure seems to come from running only a part of the suite: it has come in
// each of several such runs, with no fault.
func (h *History) brokenByPart(a Answer) bool {
	if _, spoiled := h.Spoiler(a); spoiled || h.AlwaysFails(a.Test) {
		return false
	}
	var inParts Count
	for _, other := range h.answers[a.Test] {
		if other.Trial.Part != nil && !other.Disturbed() && !other.Explains() {
			inParts.Add(other.FailedLike(*a.Failure))
		}
	}
	return inParts.Runs > 1 && inParts.Failures == inParts.Runs
}

// Tests returns every test that has run, in the order of running.
func (h *History) Tests() []string { return h.tests }

// Firsts returns a test's answers from the first controls, whether they count or not.
func (h *History) Firsts(test string) []Answer {
	return slices.DeleteFunc(slices.Clone(h.answers[test]), func(a Answer) bool { return !a.Trial.First })
}

// AnswersIn returns all the answers of one trial, in order.
func (h *History) AnswersIn(number int) (answers []Answer) {
	t := h.Trials[number]
	for place := range t.Outcomes {
		answers = append(answers, Answer{&t.Outcomes[place], t, number, place})
	}
	return answers
}

// TrialsOf returns the numbers of the trials that a question has been part of.
func (h *History) TrialsOf(q Question) (numbers []int) {
	for _, asked := range h.asks[q.key()] {
		numbers = append(numbers, asked.number)
	}
	return numbers
}

// ByItself counts how often a's failure came in the runs in which no fault touched its test.
func (h *History) ByItself(a Answer) (c Count) {
	c.Runs = h.unlisted[a.Test]
	for _, control := range h.Controls(Control(a.Test, nil)) {
		c.Add(control.FailedLike(*a.Failure))
	}
	return c
}

// StartUp returns the frames (see trace.Outcome.Frame) and parent tests in which this test is the first to
// run. Their own code is its start-up.
func (h *History) StartUp(test string) (around []string) {
	leaves := slices.DeleteFunc(slices.Clone(h.tests), func(other string) bool { return h.answers[other][0].Frame || h.answers[other][0].Parent })
	isFirst := func(of func(leaf string) bool) bool {
		i := slices.IndexFunc(leaves, of)
		return i >= 0 && leaves[i] == test
	}
	if isFirst(func(string) bool { return true }) {
		around = append(around, "")
	}
	for _, other := range h.tests {
		a := h.answers[other][0]
		hosts := a.Frame && other != "" && isFirst(func(leaf string) bool { return h.answers[leaf][0].Spec })
		if hosts || a.Parent && isFirst(func(leaf string) bool { return strings.HasPrefix(leaf, other+"/") }) {
			around = append(around, other)
		}
	}
	return around
}

func (h *History) answerIn(number int, test string) (Answer, bool) {
	answers := h.answers[test]
	if h.Trials[number].Sequence() != nil {
		answers = slices.DeleteFunc(h.AnswersIn(number), func(a Answer) bool { return a.Test != test })
	}
	i, found := slices.BinarySearchFunc(answers, number, func(a Answer, number int) int { return a.Number - number })
	if !found {
		return Answer{}, false
	}
	return answers[i], true
}

// AlwaysFails reports whether a test failed in every one of the first controls and repeats that it ran in.
func (h *History) AlwaysFails(test string) bool {
	var first Count
	for _, a := range h.answers[test] {
		if a.Trial.First || a.Trial.Repeats > 0 {
			first.Add(a.Failure != nil)
		}
	}
	return first.Runs > 0 && first.Failures == first.Runs
}

// Lean reports whether two tests share objects, as far as the first controls show.
func (h *History) Lean(a, b string) bool {
	return slices.ContainsFunc(h.groups[a], func(group string) bool { return slices.Contains(h.groups[b], group) })
}

// Spoiler returns the earlier test whose failure may have caused a's. The two tests share objects, or no test
// passed between them; and a's test has never been seen to pass after the earlier test failed.
func (h *History) Spoiler(a Answer) (test string, spoiled bool) {
	if a.Failure == nil {
		return "", false
	}
	lastPass := a.Place - 1
	for lastPass >= 0 && (a.Trial.Outcomes[lastPass].Failure != nil || a.Trial.Outcomes[lastPass].Parent) {
		lastPass--
	}
	// To lose a conflict is a cause of its own, whoever failed just before.
	_, lostItself := a.Lost()
	for _, earlier := range h.failures[a.Number] {
		near := earlier.Place > lastPass && !lostItself || a.Group != "" && a.Group == earlier.Group || h.Lean(earlier.Test, a.Test)
		// A test that always fails is no spoiler: no run could avoid its failure.
		if earlier.Place < a.Place && near && !h.survived[pair{earlier.Test, a.Test}] && !h.AlwaysFails(earlier.Test) {
			return earlier.Test, true
		}
	}
	return "", false
}

// blocker returns the test whose failure left another without an answer in a trial.
func (h *History) blocker(number int, test string) (blocker string, found bool) {
	if a, ran := h.answerIn(number, test); ran {
		return h.Spoiler(a)
	}
	// It was skipped, as in an ordered container, or the run ended at a crash.
	for _, earlier := range slices.Backward(h.failures[number]) {
		if slices.Index(h.tests, earlier.Test) < slices.Index(h.tests, test) {
			return earlier.Test, true
		}
	}
	return "", false
}

// Counts reports whether an answer says something about its own test. It doesn't if an earlier failure may
// have caused it, or if the test needs the whole suite and only a part was run.
func (h *History) Counts(a Answer) bool {
	_, spoiled := h.Spoiler(a)
	return !spoiled && (a.Trial.Part == nil || !h.needWhole[a.Test])
}

// Of returns a test's answers that count, from every trial. It leaves out those that only explain a finding.
func (h *History) Of(test string) []Answer {
	return slices.DeleteFunc(slices.Clone(h.answers[test]), func(a Answer) bool { return !h.Counts(a) || a.Explains() })
}

// Failures returns every answer that has a failure, in order, including answers that don't count. It leaves
// out the trials that had a Sequence, and the answers that only explain a finding.
func (h *History) Failures() []Answer {
	return slices.DeleteFunc(slices.Concat(h.failures...), Answer.Explains)
}

// Answers returns the answers to a question, leaving out any that don't count.
func (h *History) Answers(q Question) []Answer { return h.answersTo(h.asks[q.key()]) }

func (h *History) answersTo(asks []ask) (answers []Answer) {
	for _, asked := range asks {
		if a, ran := h.answerIn(asked.number, asked.Test); ran && h.Counts(a) {
			answers = append(answers, a)
		}
	}
	return answers
}

// Asked returns the question that an answer was given to, if there was one.
func (h *History) Asked(a Answer) (Question, bool) {
	for _, asked := range h.askedOf[a.Test] {
		if asked.number == a.Number {
			return asked.Question, true
		}
	}
	return Question{}, false
}

// TimesAsked returns the number of trials that a question has been part of.
func (h *History) TimesAsked(q Question) int { return len(h.asks[q.key()]) }

// Stuck says why a question is not worth asking again, or returns "".
func (h *History) Stuck(q Question) string {
	asks := h.asks[q.key()]
	if q.Varies {
		asks = slices.DeleteFunc(slices.Clone(h.askedOf[q.Test]), func(a ask) bool { return !a.Varies || a.Fault != q.Fault })
	}
	inARow, last := 0, ""
	for _, asked := range slices.Backward(asks) {
		a, ran := h.answerIn(asked.number, q.Test)
		if h.Trials[asked.number].Part != nil && h.needWhole[q.Test] {
			continue
		}
		blocker, _ := h.blocker(asked.number, q.Test)
		if ran && h.Counts(a) || inARow > 0 && blocker != last {
			break
		}
		inARow++
		last = blocker
	}
	switch {
	case last == "" && inARow >= mostUnreached:
		return "the test didn't run to its end"
	case inARow >= mostBlocked:
		return fmt.Sprintf("%q kept failing before it", last)
	case len(asks)-len(h.answersTo(asks)) >= MostRuns:
		return "other tests kept failing before it"
	}
	return ""
}

// Controls returns the answers of a question's test from the trials in which none of the
// question's tests was disturbed.
func (h *History) Controls(q Question) []Answer {
	return slices.DeleteFunc(h.Of(q.Test), func(a Answer) bool {
		for test := range q.Orders {
			if other, ran := h.answerIn(a.Number, test); ran && other.Disturbed() {
				return true
			}
		}
		return a.Cut
	})
}
