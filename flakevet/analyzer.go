package flakevet

import (
	"fmt"
	"go/ast"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"

	"github.com/flakekit/flakekit/internal/rewrite"
	"github.com/flakekit/flakekit/internal/typed"
)

// subject is one retry that a rule looks at.
type subject struct {
	rewrite.File
	typed.Retry
	pass *analysis.Pass
	// function is the one that is retried. Its Node is nil if its code is not in the same file.
	function typed.Function
}

func newAnalyzer(name, doc string, rule func(subject)) *analysis.Analyzer {
	return &analysis.Analyzer{Name: name, Doc: doc, Requires: []*analysis.Analyzer{typed.Analyzer}, Run: func(pass *analysis.Pass) (any, error) {
		code := pass.ResultOf[typed.Analyzer].(*typed.Package)
		for _, tree := range code.Files {
			name := pass.Fset.File(tree.Pos()).Name()
			if !isTestCode(name, tree) {
				continue
			}
			text, err := pass.ReadFile(name)
			if err != nil {
				return nil, err
			}
			applyRule(pass, rewrite.File{Package: code, Tree: tree, Text: string(text)}, rule)
		}
		return nil, nil
	}}
}

func isTestCode(name string, tree *ast.File) bool {
	helps := slices.ContainsFunc(tree.Imports, func(spec *ast.ImportSpec) bool {
		return spec.Path.Value == `"testing"` || strings.Contains(spec.Path.Value, "onsi/gomega") || strings.Contains(spec.Path.Value, "stretchr/testify")
	})
	return (helps || strings.HasSuffix(name, "_test.go")) && !ast.IsGenerated(tree)
}

func applyRule(pass *analysis.Pass, file rewrite.File, rule func(subject)) {
	seen := map[ast.Node]bool{} // A closure may be polled in several places.
	for call := range typed.All[*ast.CallExpr](file.Tree) {
		retry, ok := file.RetryOf(call)
		if !ok {
			continue
		}
		function, found := file.FunctionOf(retry.Polled)
		if found && !typed.Within(function.Pos(), file.Tree) {
			function = typed.Function{}
		}
		if function.Node == nil || !seen[function.Node] {
			seen[function.Node] = true
			rule(subject{file, retry, pass, function})
		}
	}
}

// ownCalls returns the calls of the retried function that are not inside another function.
func (s subject) ownCalls() (calls []*ast.CallExpr) {
	if s.function.Node == nil {
		return nil
	}
	for call := range typed.All[*ast.CallExpr](s.function.Body) {
		if s.FunctionAround(call).Node == s.function.Node {
			calls = append(calls, call)
		}
	}
	return calls
}

// wantsSuccess reports whether the test expects the retried function to succeed in the end.
func (s subject) wantsSuccess() bool {
	a, ok := s.AssertionOf(s.Call)
	return !s.Gomega || ok && s.WantsSuccess(a)
}

// fix is a patch, or the reason why there is none.
type fix struct {
	title string
	edits []rewrite.Edit
	err   error
}

func fixOf(title string) func([]rewrite.Edit, error) fix {
	return func(edits []rewrite.Edit, err error) fix { return fix{title, edits, err} }
}

func (s subject) report(at ast.Node, f fix, format string, args ...any) {
	if s.ignored(at) {
		return
	}
	d := analysis.Diagnostic{Pos: at.Pos(), End: at.End(), Message: fmt.Sprintf(format, args...)}
	if f.err == nil && len(f.edits) > 0 {
		file, suggested := s.Fset.File(s.Tree.Pos()), analysis.SuggestedFix{Message: f.title}
		for i, e := range f.edits {
			if !slices.Contains(f.edits[:i], e) {
				suggested.TextEdits = append(suggested.TextEdits, analysis.TextEdit{Pos: file.Pos(e.Start), End: file.Pos(e.End), NewText: []byte(e.Text)})
			}
		}
		d.SuggestedFixes = []analysis.SuggestedFix{suggested}
	}
	s.pass.Report(d)
}

// ignored reports whether a //flakekit:ignore with a reason is on a node's line, or on the one above.
func (s subject) ignored(at ast.Node) bool {
	for _, group := range s.Tree.Comments {
		for _, comment := range group.List {
			_, reason, _ := strings.Cut(comment.Text, "flakekit:ignore")
			if above := s.Line(at.Pos()) - s.Line(comment.Pos()); strings.TrimSpace(reason) != "" && (above == 0 || above == 1) {
				return true
			}
		}
	}
	return false
}
