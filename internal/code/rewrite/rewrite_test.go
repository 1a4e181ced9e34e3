package rewrite_test

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/tools/go/analysis"

	"github.com/flakekit/flakekit/internal/code/rewrite"
	"github.com/flakekit/flakekit/internal/code/typed/typedtest"
	"github.com/flakekit/flakekit/internal/result"
)

// patching reports, on each line with a mark, its patch or the reason why it has none.
func patching(patch func(f rewrite.File, line int) ([]rewrite.Edit, error)) *analysis.Analyzer {
	return typedtest.Patching(func(pass *analysis.Pass, file rewrite.File) {
		for _, comment := range file.Tree.Comments {
			if !strings.HasPrefix(comment.Text(), "want ") {
				continue
			}
			edits, err := patch(file, file.Line(comment.Pos()))
			if err != nil {
				pass.Reportf(comment.Pos(), "%v", err)
				continue
			}
			pass.Report(analysis.Diagnostic{Pos: comment.Pos(), Message: "patched", SuggestedFixes: file.Suggest("patch", edits)})
		}
	})
}

func TestRetries(t *testing.T) {
	typedtest.Run(t, patching(func(f rewrite.File, line int) ([]rewrite.Edit, error) {
		if edits, err := f.Retry(f.WriteOn(line), rewrite.Testkit); err == nil {
			return edits, nil
		}
		return f.Retry(f.WriteOn(line), rewrite.ClientGo)
	}), ".patched", "shop/retries")
}

func TestWaits(t *testing.T) {
	typedtest.Run(t, patching(func(f rewrite.File, line int) ([]rewrite.Edit, error) { return f.Wait(f.CheckOn(line), true) }), ".patched", "shop/waits")
}

// An action's mark has what to wait for after a bar: a sign, a field or "-", and a value. The last line that
// "names it" has the object.
func TestWaitsBeforeActions(t *testing.T) {
	typedtest.Run(t, patching(func(f rewrite.File, line int) ([]rewrite.Edit, error) {
		lines := strings.Split(f.Text, "\n")
		words := append(strings.Fields(regexp.MustCompile(`\|(.*)"$`).FindStringSubmatch(lines[line-1])[1]), "", "")
		wait := result.Wait{For: result.Sign(words[0]), Kind: "Order", Field: words[1], Value: words[2], After: words[0] == "gone"}
		naming := line
		for !wait.After && naming > 1 && !strings.Contains(lines[naming-1], "names it") {
			naming--
		}
		patches, err := f.Await(line, wait, []int{naming})
		if err != nil {
			return nil, err
		}
		return patches[0], nil
	}), ".patched", "shop/actions")
}

func TestMergePatches(t *testing.T) {
	typedtest.Run(t, patching(func(f rewrite.File, line int) ([]rewrite.Edit, error) { return f.MergePatch(f.WriteOn(line)) }), ".patched", "shop/outlasted")
}

func TestApply(t *testing.T) {
	g := NewWithT(t)
	const text = "package a\r\n\r\nvar b = 1\r\n"
	two := rewrite.Edit{Start: strings.Index(text, "1"), End: strings.Index(text, "1") + 1, Text: "2 +\n2"}
	g.Expect(rewrite.Apply(text, []rewrite.Edit{two, two})).To(Equal("package a\r\n\r\nvar b = 2 +\r\n\t2\r\n"))
	g.Expect(rewrite.Apply(text, []rewrite.Edit{two, {Start: two.Start - 1, End: two.End}})).Error().To(MatchError(rewrite.ErrOverlap))
}
