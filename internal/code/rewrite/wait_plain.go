package rewrite

import (
	"fmt"
	"go/ast"
	"strings"

	"github.com/flakekit/flakekit/internal/code/typed"
)

// This file turns a check of testify's, or of the testing package's, into a wait.

const assertPath = "github.com/stretchr/testify/assert"

// testifyCall returns the call of one of testify's functions that a statement is, or nil.
func (f File) testifyCall(s ast.Stmt) *ast.CallExpr {
	inner, _ := s.(*ast.ExprStmt)
	if inner == nil {
		return nil
	}
	call, _ := inner.X.(*ast.CallExpr)
	if call == nil || f.CalleeIn(call, "stretchr/testify") == "" || f.Callee(call).Signature().Recv() != nil {
		return nil
	}
	return call
}

func (p *patch) fitsTestify(c check) bool {
	return len(c.statements) == 1 && c.reread == nil && p.testifyCall(c.statements[0]) != nil && p.declares(assertPath, "EventuallyWithT")
}

// waitWithTestify keeps the check's package, and so whether a failure ends the test.
func (p *patch) waitWithTestify(s ast.Stmt) {
	call := p.testifyCall(s)
	name := p.CalleeIn(call, "")
	own, assert, collector := strings.TrimSuffix(p.source(call.Fun), name), p.use(assertPath, s.Pos()), freeName("c", s)
	times := (&poll{patch: p, at: s.Pos()}).testifyTimes()
	p.replace(call, fmt.Sprintf("%sEventuallyWithT(%s, func(%s *%sCollectT) {\n%[4]s%[5]s(%[3]s, %[6]s)\n}, %[7]s)",
		own, p.source(call.Args[0]), collector, assert, name, strings.Join(p.sources(call.Args[1:]), ", "), times))
}

// pollFirst leaves a check as it is, and puts a poll before it that ends once it would pass.
func (p *patch) pollFirst(c check) error {
	first, last := c.statements[0], c.statements[len(c.statements)-1]
	var opening, notYet, closing string
	if importsOf(p.Package)[waitPath] != nil {
		opening, notYet, closing = "_ = "+p.pollFunction(first.Pos())+" (bool, error) {", "return false, nil", "return true, nil\n})"
	} else { // The module may lack apimachinery.
		opening = fmt.Sprintf("for end := %sNow().Add(10 * %[1]sSecond); %[1]sNow().Before(end); %[1]sSleep(10 * %[1]sMillisecond) {", p.use("time", first.Pos()))
		opening = strings.ReplaceAll(opening, "end", freeName("end", nodesOf(c.statements)...))
		notYet, closing = "continue", "break\n}"
		for _, s := range c.statements {
			for node := range ast.Preorder(s) {
				switch node.(type) {
				case *ast.ForStmt, *ast.RangeStmt:
					return p.cannot(node, "is a loop, which a wait can't be put around without a library")
				}
			}
		}
	}
	var edits []Edit
	for _, s := range c.statements {
		for call := range typed.All[*ast.CallExpr](s) {
			text, err := p.asCondition(call, notYet)
			if err != nil {
				return err
			} else if text != "" {
				edits = append(edits, Edit{p.offset(call.Pos()), p.offset(call.End()), text})
			}
		}
	}
	body := p.edited(p.offset(first.Pos()), p.offset(last.End()), edits)
	if c.reread != nil {
		body = fmt.Sprintf("if %s != nil {\n%s\n}\n%s", p.rereading(c.reread), notYet, body)
	}
	start, _ := p.span(first)
	p.insert(start, fmt.Sprintf("// The check below reports what is still wrong after this wait.\n%s\n%s\n%s\n", opening, body, closing))
	return nil
}

// asCondition returns what takes the place of a call that can fail the test, inside a poll. It is "" for any other call.
func (p *patch) asCondition(call *ast.CallExpr, notYet string) (string, error) {
	statement, alone := p.Parent(call).(*ast.ExprStmt)
	switch name := p.CalleeIn(call, "stretchr/testify"); {
	case !p.EffectsOfCall(call).Asserts:
		return "", nil
	case alone && p.testifyCall(statement) != nil:
		assert := p.use(assertPath, call.Pos())
		return fmt.Sprintf("if !%s%s(new(%[1]sCollectT), %[3]s) {\n%s\n}", assert, name, strings.Join(p.sources(call.Args[1:]), ", "), notYet), nil
	case alone && name == "" && p.Fails(call):
		return notYet, nil
	}
	return "", p.cannot(call, "can fail the test by itself, which would end a wait at its first try")
}
