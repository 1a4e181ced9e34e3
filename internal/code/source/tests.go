package source

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// Block is a Go test, a subtest, or a container or spec of Ginkgo's, as its source shows it.
type Block struct {
	// Texts are the names of the blocks around it, outermost first, and then its own. One that
	// is computed is empty.
	Texts []string
	Spec  bool
	// Leaf is set for a spec, and for a Go test with no subtest in sight.
	Leaf bool
	// Displaced says that Ginkgo may give its specs the line of a caller.
	Displaced bool
	// Host is set for a Go test that runs a Ginkgo suite.
	Host        bool
	First, Last int // lines

	from, to token.Pos
}

// Holds reports whether a line is in the block.
func (b Block) Holds(line int) bool { return b.First <= line && line <= b.Last }

var (
	container = regexp.MustCompile(`^[FPX]?(Describe|Context|When|DescribeTable|DescribeTableSubtree)$`)
	leaf      = regexp.MustCompile(`^[FPX]?(It|Specify|Entry)$`)
	testingT  = regexp.MustCompile(`testing\.T$`)
)

// Blocks returns a file's, each before those inside it.
func (c *Code) Blocks(name string) (blocks []Block) {
	var walk func(root ast.Node, outer int)
	open := func(node ast.Node, outer int, text string, spec bool) {
		b := Block{Texts: []string{text}, Spec: spec, Leaf: !spec, First: c.line(node.Pos()), Last: c.line(node.End()), from: node.Pos(), to: node.End()}
		if outer >= 0 && blocks[outer].Spec == spec {
			b.Texts = append(slices.Clone(blocks[outer].Texts), text)
			blocks[outer].Leaf = false
		}
		blocks = append(blocks, b)
		walk(node, len(blocks)-1)
	}
	walk = func(root ast.Node, outer int) {
		ast.Inspect(root, func(node ast.Node) bool {
			call, isCall := node.(*ast.CallExpr)
			if !isCall || node == root || len(call.Args) == 0 {
				return true
			}
			own := len(blocks)
			switch name := calleeName(call); {
			case container.MatchString(name), leaf.MatchString(name):
				open(call, outer, textOf(call.Args[0]), true)
				blocks[own].Leaf = leaf.MatchString(name)
			case name == "Run" && outer >= 0 && !blocks[outer].Spec && isSubtest(call):
				open(call, outer, textOf(call.Args[0]), false)
			case outer >= 0 && strings.HasPrefix(name, "RunSpecs"):
				blocks[outer].Host = true
			}
			return len(blocks) == own
		})
	}
	for _, declaration := range c.file(name).tree.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if ok && function.Recv == nil && strings.HasPrefix(function.Name.Name, "Test") && function.Name.Name != "TestMain" {
			open(function, -1, function.Name.Name, false)
		} else {
			walk(declaration, -1)
		}
	}
	return blocks
}

func calleeName(call *ast.CallExpr) string {
	switch function := call.Fun.(type) {
	case *ast.Ident:
		return function.Name
	case *ast.SelectorExpr:
		return function.Sel.Name
	}
	return ""
}

func isSubtest(call *ast.CallExpr) bool {
	body, literal := call.Args[len(call.Args)-1].(*ast.FuncLit)
	if len(call.Args) != 2 || !literal {
		return len(call.Args) == 2 && types.ExprString(call.Fun) == "t.Run"
	}
	return takes(body.Type, testingT)
}

// textOf returns the value of string literals, or "".
func textOf(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.BasicLit:
		if value := constant.MakeFromLiteral(e.Value, e.Kind, 0); value.Kind() == constant.String {
			return constant.StringVal(value)
		}
	case *ast.BinaryExpr:
		if x, y := textOf(e.X), textOf(e.Y); e.Op == token.ADD && x != "" && y != "" {
			return x + y
		}
	}
	return ""
}

var suiteNode = regexp.MustCompile(`^(Synchronized)?(Before|After)Suite$`)

// SurroundsTests reports whether a file:line is in a TestMain, or in a node such as BeforeSuite.
func (c *Code) SurroundsTests(location string) bool {
	return slices.ContainsFunc(c.around(location), func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			return node.Name.Name == "TestMain"
		case *ast.CallExpr:
			return suiteNode.MatchString(calleeName(node))
		}
		return false
	})
}
