package aim

import (
	"regexp"
	"strings"

	"github.com/flakekit/flakekit/internal/run/gotest"
)

// SameKind reports whether a message is of the kind that the target has, as far as that is known.
func (t *Target) SameKind(message string) bool {
	if t.Message == "" {
		return true
	}
	logged, seen := kindOf(t.Message), kindOf(message)
	if t.Message == barePanic {
		return seen.panics
	}
	return logged == seen && (logged != kind{} || alike(t.Message, message))
}

// barePanic begins the message of a panic, and is all of it if the log doesn't give the value.
const barePanic = "panic:"

// kind is what two messages of one failure share, whatever their names and values.
type kind struct {
	// hangs is for a run that was ended, and timesOut for a wait that was.
	panics, hangs, timesOut bool
	cause                   string // as from gotest.Cause
}

var timedOut = regexp.MustCompile(`Timed out after \d|context deadline exceeded|timed out waiting|Condition never satisfied`)

// hung matches the testing package's message, and flakekit's own.
var hung = regexp.MustCompile(`^(panic: test timed out|still running) after `)

func kindOf(message string) kind {
	if hung.MatchString(message) {
		return kind{hangs: true}
	}
	k := kind{panics: strings.HasPrefix(message, barePanic), timesOut: timedOut.MatchString(message), cause: gotest.Cause(message)}
	if k.cause == gotest.CauseWait {
		k.cause = ""
	}
	return k
}

var (
	word = regexp.MustCompile(`\b\pL{2,}\b`)
	// values matches Gomega's lines that show a value, and the paths in testify's.
	values = regexp.MustCompile(`(?m)^\s*<[^>\n]*>: .*$|\S+\.go:\d+`)
)

// alike reports whether most words of the message that has fewer are in the other too.
func alike(a, b string) bool {
	words := func(message string) map[string]bool {
		set := map[string]bool{}
		for _, w := range word.FindAllString(values.ReplaceAllString(message, ""), 200) {
			set[strings.ToLower(w)] = true
		}
		return set
	}
	inA, inB, shared := words(a), words(b), 0
	for w := range inA {
		if inB[w] {
			shared++
		}
	}
	return 2*shared >= min(len(inA), len(inB))
}

var complaint = regexp.MustCompile(`^(Expected|Unexpected|Error Trace:|Failed after|panic: )`)

// looksLikeFailure tells some failures from a test's log lines by their words alone.
func looksLikeFailure(message string) bool {
	return complaint.MatchString(message) || kindOf(message) != kind{}
}
