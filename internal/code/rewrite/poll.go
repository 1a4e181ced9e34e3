package rewrite

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"strings"

	"github.com/flakekit/flakekit/internal/code/typed"
)

const (
	errorsPath  = "k8s.io/apimachinery/pkg/api/errors"
	requirePath = "github.com/stretchr/testify/require"
)

// poll is a new wait that is being written: with Gomega if the test uses that, and otherwise as a condition.
type poll struct {
	*patch
	at token.Pos
	// prefix is as from gomegaAt, and is of use only if withGomega is set.
	prefix     string
	withGomega bool
	// lines are the polled function's. conditions must all hold at its end, if it isn't Gomega's.
	lines, conditions []string
}

func (f File) newPoll(at token.Pos) *poll {
	w := &poll{patch: f.begin(), at: at}
	w.prefix, w.withGomega = w.gomegaAt(at)
	return w
}

func (w *poll) expect(subject, verb, matcher string) {
	w.lines = append(w.lines, fmt.Sprintf("g.Expect(%s).%s(%s%s)", subject, verb, w.use(gomegaPath, w.at), matcher))
}

func (w *poll) succeeds(call string) {
	if w.withGomega {
		w.expect(call, "To", "Succeed()")
		return
	}
	w.conditions = append(w.conditions, call+" == nil")
}

func (w *poll) holds(condition string) {
	if w.withGomega {
		w.expect(condition, "To", "BeTrue()")
		return
	}
	w.conditions = append(w.conditions, condition)
}

func (w *poll) contains(list, item string) {
	if w.withGomega {
		w.expect(list, "To", "ContainElement("+item+")")
		return
	}
	w.holds(fmt.Sprintf("%sContains(%s, %s)", w.use("slices", w.at), list, item))
}

// isSet takes a value of a type that has an empty value.
func (w *poll) isSet(value string, t types.Type) error {
	var matcher, condition string
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		matcher, condition = "BeNil()", value+" != nil"
	case *types.Slice, *types.Map:
		matcher, condition = "BeEmpty()", "len("+value+") > 0"
	case *types.Basic:
		matcher, condition = "BeZero()", value+" != 0"
		if t.Kind() == types.String {
			matcher, condition = "BeEmpty()", value+` != ""`
		} else if t.Kind() == types.Bool {
			matcher, condition = "BeFalse()", value
		}
	default:
		return fmt.Errorf("whether %s is set can't be told from its type", value)
	}
	if w.withGomega {
		w.expect(value, "NotTo", matcher)
	} else {
		w.conditions = append(w.conditions, condition)
	}
	return nil
}

// text returns the whole statement, which fails the test if the wait runs out.
func (w *poll) text() (string, error) {
	body := strings.Join(append(w.lines, ""), "\n")
	if w.withGomega {
		gomega := w.use(gomegaPath, w.at)
		return fmt.Sprintf("%s.Should(%sSucceed())\n", w.eventually(w.prefix, fmt.Sprintf("func(g %sGomega) {\n%s}", gomega, body), w.at), gomega), nil
	}
	tests := w.valuesAt(w.at, isTest)
	if len(tests) == 0 {
		return "", errors.New("neither Gomega nor a testing.T is at hand there, to fail a wait with")
	}
	condition := strings.Join(w.conditions, " &&\n")
	if require, found := w.imported(requirePath, w.at); found {
		return fmt.Sprintf("%sEventually(%s, func() bool {\n%sreturn %s\n}, %s)\n", require, tests[0], body, condition, w.testifyTimes()), nil
	}
	return fmt.Sprintf("if err := %s (bool, error) {\n%sreturn %s, nil\n}); err != nil {\n%s.Fatal(err)\n}\n", w.pollFunction(w.at), body, condition, tests[0]), nil
}

// testifyTimes returns the timeout and the interval of the file's first such wait that will do, or else its own.
func (w *poll) testifyTimes() string {
	for call := range typed.All[*ast.CallExpr](w.Tree) {
		waits := strings.HasPrefix(w.CalleeIn(call, "stretchr/testify"), "Eventually") && len(call.Args) >= 4 && w.Callee(call).Signature().Recv() == nil
		if waits && !w.isShort(call.Args[2]) && w.visible(call.Args[2], w.at) && w.visible(call.Args[3], w.at) {
			return strings.Join(w.sources(call.Args[2:4]), ", ")
		}
	}
	return fmt.Sprintf("10*%sSecond, 50*%[1]sMillisecond", w.use("time", w.at))
}

// pollFunction returns a call of apimachinery's wait, as far as the parameters of its condition.
func (p *patch) pollFunction(at token.Pos) string {
	wait, time := p.use(waitPath, at), p.use("time", at)
	if !p.declares(waitPath, "PollUntilContextTimeout") {
		return fmt.Sprintf("%sPollImmediate(50*%sMillisecond, 10*%[2]sSecond, func()", wait, time)
	}
	return fmt.Sprintf("%sPollUntilContextTimeout(%sBackground(), 50*%sMillisecond, 10*%[3]sSecond, true, func(%[2]sContext)", wait, p.use("context", at), time)
}
