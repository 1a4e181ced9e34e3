package source

import (
	"go/ast"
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
	for inner := range ast.Preorder(node) {
		if ident, ok := inner.(*ast.Ident); ok && ident.Name == name && name != "_" {
			return true
		}
	}
	return false
}

// Feeds reports whether the statement on one line sets a variable that the check on another goes by.
func (c *Code) Feeds(feeder, check string) bool {
	statement := c.statement(feeder)
	return statement != nil && slices.Contains(c.sources(check), ast.Node(statement))
}

var measuring = regexp.MustCompile(`^(Since|Until|Sub|WithinDuration|WithinRange|BeTemporally)$`)

// MeasuresTime reports whether the check on a line goes by how long something has taken.
func (c *Code) MeasuresTime(location string) bool {
	for _, source := range c.sources(location) {
		for node := range ast.Preorder(source) {
			call, _ := node.(*ast.CallExpr)
			if call != nil && measuring.MatchString(calleeName(call)) && types.ExprString(call.Fun) != "wait.Until" {
				return true
			}
		}
	}
	return false
}

var helpsTests = regexp.MustCompile(`(^|/)(tests?|testing|testutils?|fakes?|mocks?)/`)

// IsForTests reports whether a file:line is in a test file, or in a folder that is named for what it does for tests.
func (c *Code) IsForTests(location string) bool {
	return c.SourceLine(location) != "" && (strings.Contains(location, "_test.go:") || helpsTests.MatchString(location))
}
