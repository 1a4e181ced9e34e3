package source

import (
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strconv"

	"github.com/flakekit/flakekit/internal/run/gotest"
)

// Statement is the innermost one on a line. Its zero value stands for none.
type Statement struct {
	First, Last int // lines
	// CanFail says that a test may report a failure on that line: it asserts, or calls a helper.
	CanFail bool
	// Logs says that it only writes to the test's log.
	Logs bool
	// Waits is set for Eventually and Consistently, and Checks for an assertion that doesn't wait.
	Waits, Checks bool
	// Writes says that it calls a method such as Update.
	Writes bool
	// Acts says that it calls any method that is named for a change, and Blocks that it is a select with no default.
	Acts, Blocks bool
}

var (
	logging = regexp.MustCompile(`^(Logf?|Skipf?|Print(f|ln)?|Info|By|Sleep|Helper|GinkgoHelper|Parallel|Cleanup|DeferCleanup|Run|(Just)?(Before|After)(Each|All))$`)
	waiting = regexp.MustCompile(`^(Eventually|Consistently)`)
	// checking leaves out t.Fatal, which is as likely to report a wait's error.
	checking = regexp.MustCompile(`^(Expect|ExpectWithOffset|Ω)$`)
	writing  = regexp.MustCompile(`^(Update|UpdateStatus|Patch)$`)
	acting   = regexp.MustCompile(`^(Create|Update|Patch|Apply|Delete|Reconcile|Sync)`)
	builtin  = regexp.MustCompile(`^(new|make|append|len|copy|delete|string|u?int\d*|To|Sprintf?|Background|TODO|NewWithT|NewGomegaWithT)$`)
)

// statement returns the one on a file:line, or nil.
func (c *Code) statement(location string) (statement ast.Stmt) {
	_, line := gotest.SplitLocation(location)
	for _, node := range c.around(location) {
		switch node := node.(type) {
		case *ast.BlockStmt:
			if c.line(node.Lbrace) < line && line < c.line(node.Rbrace) {
				statement = nil // The line may be a comment between two statements.
			}
		case ast.Stmt:
			// Of statements that share a line, as in a function literal, the outer one reports.
			if statement == nil || c.line(node.Pos()) > c.line(statement.Pos()) && c.line(node.End()) < c.line(statement.End()) {
				statement = node
			}
		}
	}
	return statement
}

// StatementAt describes the statement on a file:line.
func (c *Code) StatementAt(location string) (s Statement) {
	_, line := gotest.SplitLocation(location)
	statement := c.statement(location)
	if statement == nil {
		return s
	}
	s.First, s.Last = c.line(statement.Pos()), c.line(statement.End())
	ast.Inspect(statement, func(node ast.Node) bool {
		var value ast.Expr
		switch node := node.(type) {
		case *ast.BlockStmt:
			return c.line(node.Lbrace) == c.line(node.Rbrace) && !s.CanFail
		case *ast.CallExpr:
			name := calleeName(node)
			s.Waits = s.Waits || waiting.MatchString(name)
			s.Checks = s.Checks || checking.MatchString(name)
			s.Writes = s.Writes || writing.MatchString(name)
			s.Acts = s.Acts || acting.MatchString(name)
		case *ast.ExprStmt:
			value = node.X
		case *ast.AssignStmt:
			value = node.Rhs[0]
		case *ast.ReturnStmt:
			if len(node.Results) > 0 {
				value = node.Results[0]
			}
		}
		if call, ok := value.(*ast.CallExpr); ok && c.line(call.Lparen) == line {
			_, alone := node.(*ast.ExprStmt)
			name := calleeName(call)
			s.Logs = logging.MatchString(name)
			declares := container.MatchString(name) || leaf.MatchString(name)
			s.CanFail = s.CanFail || !s.Logs && !declares && (alone || mayBeHelper(call))
		}
		return true
	})
	s.Checks = s.Checks && !s.Waits
	if choice, ok := statement.(*ast.SelectStmt); ok {
		s.Blocks = !slices.ContainsFunc(choice.Body.List, func(clause ast.Stmt) bool { return clause.(*ast.CommClause).Comm == nil })
	}
	return s
}

// mayBeHelper leaves out conversions, and the calls of a client.
func mayBeHelper(call *ast.CallExpr) bool {
	name := calleeName(call)
	request := slices.Contains([]string{"Get", "List", "Create", "Delete"}, name) || writing.MatchString(name)
	return !builtin.MatchString(name) && !request
}

// Feeder returns the line of the statement just above the one on a file:line, if that declares a variable from a call
// and this one uses it. Otherwise it returns "".
func (c *Code) Feeder(location string) string {
	file, _ := gotest.SplitLocation(location)
	statement := c.statement(location)
	for _, node := range c.around(location) {
		block, _ := node.(*ast.BlockStmt)
		if block == nil || slices.Index(block.List, statement) < 1 {
			continue
		}
		above, _ := block.List[slices.Index(block.List, statement)-1].(*ast.AssignStmt)
		if above == nil || above.Tok != token.DEFINE {
			return ""
		}
		_, calls := above.Rhs[0].(*ast.CallExpr)
		for used := range ast.Preorder(statement) {
			if name, ok := used.(*ast.Ident); ok && calls && name.Name == types.ExprString(above.Lhs[0]) {
				return file + ":" + strconv.Itoa(c.line(above.Pos()))
			}
		}
	}
	return ""
}
