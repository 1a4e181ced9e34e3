// Package typedtest runs analyzers on the sample tests in ../testdata.
package typedtest

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/analysistest"

	"github.com/flakekit/flakekit/internal/rewrite"
)

var update = flag.Bool("update", false, "rewrite the .golden files")

var wantMark = regexp.MustCompile(` *// want .*`)

// Run checks an analyzer's diagnostics against the marks in a sample package. Each file with
// all of its fixes must equal its .golden file, and must still compile.
func Run(t *testing.T, analyzer *analysis.Analyzer, pkg string) {
	_, self, _, _ := runtime.Caller(0)
	samples, patched := filepath.Join(filepath.Dir(self), "../testdata"), t.TempDir()
	must(t, os.CopyFS(patched, os.DirFS(samples)))
	names, _ := filepath.Glob(filepath.Join(samples, "src", pkg, "*.go"))
	edits := map[string][]rewrite.Edit{}
	for _, result := range analysistest.Run(t, samples, analyzer, pkg) {
		for _, d := range result.Diagnostics {
			file := result.Pass.Fset.File(d.Pos)
			for _, fix := range d.SuggestedFixes {
				for _, e := range fix.TextEdits {
					edits[file.Name()] = append(edits[file.Name()], rewrite.Edit{Start: file.Offset(e.Pos), End: file.Offset(e.End), Text: string(e.NewText)})
				}
			}
		}
	}
	for _, name := range names {
		original, err := os.ReadFile(name)
		must(t, err)
		text, err := rewrite.Apply(string(original), edits[name])
		must(t, err)
		text, err = rewrite.Apply(wantMark.ReplaceAllString(text, ""), nil)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(patched, "src", pkg, filepath.Base(name)), []byte(text), 0o600))
		if *update && edits[name] != nil {
			must(t, os.WriteFile(name+".golden", []byte(text), 0o600))
		}
		if golden, _ := os.ReadFile(name + ".golden"); (edits[name] != nil || golden != nil) && string(golden) != text {
			t.Errorf("%s is patched to this, and not as its .golden file has it:\n%s", name, text)
		}
	}
	// analysistest refuses a package that doesn't compile.
	analysistest.Run(t, patched, &analysis.Analyzer{Name: "compiles", Doc: "none", Run: func(*analysis.Pass) (any, error) { return nil, nil }}, pkg)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
