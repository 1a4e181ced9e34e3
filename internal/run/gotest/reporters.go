package gotest

import (
	_ "embed"
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/code/load"
)

// A reporter joins a Ginkgo suite through -overlay, and writes a line for each
// spec. Ginkgo's own reports won't do: v2 writes its JSON only at the end, so a
// crash or a hang loses every spec, and v1's console is torn by controllers' logs.
var (
	//go:embed ginkgo1_reporter.go.txt
	ginkgo1Reporter string
	//go:embed ginkgo2_reporter.go.txt
	ginkgo2Reporter string
)

// overlayPrefix starts the name of every file that flakekit adds to a build.
const overlayPrefix = "zz_flakekit_"

// Overlay returns the content of the files that add the reporter, and of the module's Edits, by path.
func (p *Package) Overlay() (map[string]string, error) {
	files := map[string]string{}
	for name, text := range p.Module.Edits {
		files[filepath.Join(p.Module.Dir, name)] = text
	}
	if p.Ginkgo == 2 {
		files[filepath.Join(p.Dir, overlayPrefix+"reporter_test.go")] = strings.Replace(ginkgo2Reporter, "PACKAGE", p.Name, 1)
		return files, nil
	}
	// v1 takes reporters only as an argument, so the call of RunSpecs gets one more.
	for _, path := range p.ginkgo1Files {
		source, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if text, edited := files[path]; edited {
			source = []byte(text)
		}
		if name, rewritten := addReporter(source); rewritten != "" {
			files[path] = rewritten
			// The name ends in _test.go just when the package is an external test.
			files[filepath.Join(filepath.Dir(path), overlayPrefix+"reporter_for_"+name+".go")] = strings.Replace(ginkgo1Reporter, "PACKAGE", name, 1)
		}
	}
	return files, nil
}

// addReporter returns a file's package name, and its text with our reporter in
// every call of RunSpecs, or "" if it has none. No line moves.
func addReporter(source []byte) (name, rewritten string) {
	files := token.NewFileSet()
	file, err := load.File(files, "", source)
	if err != nil {
		return "", "" // The compiler will say it better.
	}
	importedAs := ""
	for _, spec := range file.Imports {
		if spec.Path.Value == `"`+ginkgoV1+`"` {
			importedAs = "ginkgo"
			if spec.Name != nil {
				importedAs = spec.Name.Name
			}
		}
	}
	type insertion struct {
		at   token.Pos
		text string
	}
	var insertions []insertion
	ast.Inspect(file, func(node ast.Node) bool {
		call, ok := node.(*ast.CallExpr)
		if !ok || importedAs == "" {
			return true
		}
		switch strings.TrimPrefix(types.ExprString(call.Fun), importedAs+".") {
		case "RunSpecs":
			if len(call.Args) == 2 {
				insertions = append(insertions, insertion{call.Fun.End(), "WithDefaultAndCustomReporters"}, insertion{call.Args[1].End(), ", flakekitReporters(nil)"})
			}
		case "RunSpecsWithDefaultAndCustomReporters", "RunSpecsWithCustomReporters":
			if len(call.Args) == 3 {
				insertions = append(insertions, insertion{call.Args[2].Pos(), "flakekitReporters("}, insertion{call.Args[2].End(), ")"})
			}
		}
		return true
	})
	if len(insertions) == 0 {
		return "", ""
	}
	slices.SortFunc(insertions, func(a, b insertion) int { return int(b.at - a.at) })
	rewritten = string(source)
	for _, i := range insertions {
		offset := files.File(i.at).Offset(i.at)
		rewritten = rewritten[:offset] + i.text + rewritten[offset:]
	}
	return file.Name.Name, rewritten
}
