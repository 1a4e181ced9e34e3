package source

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/run/gotest"
)

// This file says what a check depends on, as far as the names in its function show.

// Encloses reports whether the statement that begins on one line takes in another line.
func (c *Code) Encloses(outer, inner string) bool {
	outerFile, _ := gotest.SplitLocation(outer)
	file, line := gotest.SplitLocation(inner)
	s := c.StatementAt(outer)
	return file == outerFile && s.First <= line && line <= s.Last
}

// decisive returns the statement on a line, and the heads of those around it in its function that decide whether it is reached.
func (c *Code) decisive(location string) (nodes []ast.Node, function *ast.BlockStmt) {
	statement := c.statement(location)
	for _, node := range c.around(location) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			function = node.Body
		case *ast.FuncLit:
			if function == nil {
				function = node.Body
			}
		case *ast.IfStmt:
			nodes = append(nodes, node.Cond)
			if node.Init != nil {
				nodes = append(nodes, node.Init)
			}
		case *ast.CaseClause:
			for _, e := range node.List {
				nodes = append(nodes, e)
			}
		}
		if node == statement {
			return append(nodes, statement), function
		}
	}
	return nil, nil
}

// sources returns the code that a check's outcome comes from: its own, and the assignments above it to the names in that.
func (c *Code) sources(location string) []ast.Node {
	nodes, function := c.decisive(location)
	if function == nil {
		return nodes
	}
	_, line := gotest.SplitLocation(location)
	var assignments []*ast.AssignStmt
	for node := range ast.Preorder(function) {
		if assignment, ok := node.(*ast.AssignStmt); ok && c.line(assignment.End()) < line {
			assignments = append(assignments, assignment)
		}
	}
	for _, assignment := range slices.Backward(assignments) {
		sets := func(target ast.Expr) bool {
			return slices.ContainsFunc(nodes, func(node ast.Node) bool { return mentions(node, types.ExprString(target)) })
		}
		if slices.ContainsFunc(assignment.Lhs, sets) {
			nodes = append(nodes, assignment)
		}
	}
	return nodes
}

func mentions(node ast.Node, name string) bool {
	return name != "_" && has(node, func(inner ast.Node) bool {
		ident, ok := inner.(*ast.Ident)
		return ok && ident.Name == name
	})
}

// Feeds reports whether the statement on one line sets a variable that the check on another goes by.
func (c *Code) Feeds(feeder, check string) bool {
	statement := c.statement(feeder)
	return statement != nil && slices.Contains(c.sources(check), ast.Node(statement))
}

var measuring = regexp.MustCompile(`(\.Since|time\.Until|\.Sub|WithinDuration|WithinRange|BeTemporally|\.Now\(\)\.(After|Before|Unix\w*))$`)

// MeasuresTime reports whether the check on a line goes by how long something has taken.
func (c *Code) MeasuresTime(location string) bool {
	for _, source := range c.sources(location) {
		for node := range ast.Preorder(source) {
			call, _ := node.(*ast.CallExpr)
			if call != nil && measuring.MatchString(types.ExprString(call.Fun)) {
				return true
			}
		}
	}
	return false
}

// IsInPoll reports whether a line is in a loop that pauses, and that ends once something holds.
func (c *Code) IsInPoll(location string) bool {
	for _, loop := range slices.Backward(c.around(location)) {
		var head ast.Expr
		switch loop := loop.(type) {
		case *ast.ForStmt:
			head = loop.Cond
		case *ast.RangeStmt:
		default:
			continue
		}
		pauses, ends := false, head != nil && has(head, isCall)
		for node := range ast.Preorder(loop) {
			switch node := node.(type) {
			case *ast.CallExpr:
				pauses = pauses || slices.Contains([]string{"Sleep", "After", "Tick"}, calleeName(node))
			case *ast.ReturnStmt:
				ends = true
			case *ast.BranchStmt:
				ends = ends || node.Tok == token.BREAK
			}
		}
		return pauses && ends
	}
	return false
}

func has(root ast.Node, such func(ast.Node) bool) bool {
	for node := range ast.Preorder(root) {
		if such(node) {
			return true
		}
	}
	return false
}

func isCall(node ast.Node) bool {
	call, is := node.(*ast.CallExpr)
	return is && calleeName(call) != "len"
}

// Awaits reports whether the statement on a line waits for a signal: it takes from a channel, or calls a Wait.
func (c *Code) Awaits(location string) bool {
	statement := c.statement(location)
	return statement != nil && has(statement, func(node ast.Node) bool {
		receive, _ := node.(*ast.UnaryExpr)
		call, _ := node.(*ast.CallExpr)
		return receive != nil && receive.Op == token.ARROW || call != nil && calleeName(call) == "Wait"
	})
}

// SignalAbove returns the last line at which the function around a line has sent on a channel, closed one or called a Done,
// on its way there. It returns "" if there is none.
func (c *Code) SignalAbove(location string) (signal string) {
	file, line := gotest.SplitLocation(location)
	for _, node := range c.around(location) {
		var statements []ast.Stmt
		switch node := node.(type) {
		case *ast.FuncLit:
			signal = ""
		case *ast.BlockStmt:
			statements = node.List
		case *ast.CommClause:
			statements = node.Body
		}
		for _, s := range statements {
			_, signals := s.(*ast.SendStmt)
			if alone, ok := s.(*ast.ExprStmt); ok {
				call, _ := alone.X.(*ast.CallExpr)
				signals = call != nil && (calleeName(call) == "close" || calleeName(call) == "Done")
			}
			if signals && c.line(s.End()) <= line {
				signal = fmt.Sprint(file, ":", c.line(s.Pos()))
			}
		}
	}
	return signal
}

var helpsTests = regexp.MustCompile(`(^|/)(tests?|testing|testutils?|fakes?|mocks?)/`)

// IsForTests reports whether a file:line is in a test file, or in a folder that is named for what it does for tests.
func (c *Code) IsForTests(location string) bool {
	return c.SourceLine(location) != "" && (strings.Contains(location, "_test.go:") || helpsTests.MatchString(location))
}
