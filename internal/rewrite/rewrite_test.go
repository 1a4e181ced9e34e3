package rewrite_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/tools/go/analysis"

	"github.com/flakekit/flakekit/internal/rewrite"
	"github.com/flakekit/flakekit/internal/typed"
	"github.com/flakekit/flakekit/internal/typed/typedtest"
)

// patching reports, on each line with a mark, its patch or the reason why it has none.
func patching(patch func(f rewrite.File, line int) ([]rewrite.Edit, error)) *analysis.Analyzer {
	return &analysis.Analyzer{Name: "patching", Doc: "none", Requires: []*analysis.Analyzer{typed.Analyzer}, Run: func(pass *analysis.Pass) (any, error) {
		for _, tree := range pass.Files {
			file := pass.Fset.File(tree.Pos())
			text, err := pass.ReadFile(file.Name())
			if err != nil {
				return nil, err
			}
			for _, comment := range tree.Comments {
				if !strings.HasPrefix(comment.Text(), "want ") {
					continue
				}
				edits, err := patch(rewrite.File{Package: pass.ResultOf[typed.Analyzer].(*typed.Package), Tree: tree, Text: string(text)}, file.Line(comment.Pos()))
				if err != nil {
					pass.Reportf(comment.Pos(), "%v", err)
					continue
				}
				fix := analysis.SuggestedFix{Message: "patch"}
				for _, e := range edits {
					fix.TextEdits = append(fix.TextEdits, analysis.TextEdit{Pos: file.Pos(e.Start), End: file.Pos(e.End), NewText: []byte(e.Text)})
				}
				pass.Report(analysis.Diagnostic{Pos: comment.Pos(), Message: "patched", SuggestedFixes: []analysis.SuggestedFix{fix}})
			}
		}
		return nil, nil
	}}
}

func TestRetries(t *testing.T) {
	typedtest.Run(t, patching(func(f rewrite.File, line int) ([]rewrite.Edit, error) {
		if edits, err := f.Retry(f.WriteOn(line), rewrite.Testkit); err == nil {
			return edits, nil
		}
		return f.Retry(f.WriteOn(line), rewrite.ClientGo)
	}), "shop/retries")
}

func TestWaits(t *testing.T) {
	typedtest.Run(t, patching(func(f rewrite.File, line int) ([]rewrite.Edit, error) { return f.Wait(f.CheckOn(line), true) }), "shop/waits")
}

func TestApply(t *testing.T) {
	g := NewWithT(t)
	const text = "package a\r\n\r\nvar b = 1\r\n"
	two := rewrite.Edit{Start: strings.Index(text, "1"), End: strings.Index(text, "1") + 1, Text: "2 +\n2"}
	g.Expect(rewrite.Apply(text, []rewrite.Edit{two, two})).To(Equal("package a\r\n\r\nvar b = 2 +\r\n\t2\r\n"))
	g.Expect(rewrite.Apply(text, []rewrite.Edit{two, {Start: two.Start - 1, End: two.End}})).Error().To(MatchError(rewrite.ErrOverlap))
}
