// Package rewrite writes the patches that mend a test: a retry that reads again, a merge patch, a wait in
// place of a check, or a wait before an action. Where it can write none, the error says why in words for the test's author.
//
// Only ReadFirst and RetryWrite are known to keep what the test means. Any other patch is a guess, which runs
// must prove.
package rewrite

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/format"
	"go/token"
	"go/types"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/analysis"

	"github.com/flakekit/flakekit/internal/code/typed"
)

// Edit replaces the bytes from Start to End of a file.
type Edit struct {
	Start, End int
	Text       string
}

// ErrOverlap is for edits that can't both be made.
var ErrOverlap = errors.New("it overlaps another patch")

// Apply returns a file's text after those edits, formatted. An edit that comes twice is made once.
func Apply(text string, edits []Edit) (string, error) {
	edits = slices.SortedStableFunc(slices.Values(edits), func(a, b Edit) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	var result strings.Builder
	done := 0
	for i, e := range edits {
		if slices.Contains(edits[:i], e) {
			continue
		}
		if e.Start < done {
			return "", ErrOverlap
		}
		result.WriteString(text[done:e.Start] + e.Text)
		done = e.End
	}
	formatted, err := format.Source([]byte(result.String() + text[done:]))
	if err != nil {
		return "", fmt.Errorf("the patch is no valid Go: %w", err)
	}
	if strings.Contains(text, "\r\n") {
		return strings.ReplaceAll(string(formatted), "\n", "\r\n"), nil
	}
	return string(formatted), nil
}

// File is one that patches are written for. Each of its exported methods returns one patch.
type File struct {
	*typed.Package
	Tree *ast.File
	Text string
	// Direct takes for an object's change only the statements that certainly make one. Otherwise those count
	// too that change what may point into it.
	Direct bool
}

// Path returns the file's.
func (f File) Path() string { return f.Fset.File(f.Tree.Pos()).Name() }

// Suggest returns some edits as an analyzer gives them. It returns nil for none.
func (f File) Suggest(title string, edits []Edit) []analysis.SuggestedFix {
	if len(edits) == 0 {
		return nil
	}
	positions, fix := f.Fset.File(f.Tree.Pos()), analysis.SuggestedFix{Message: title}
	for i, e := range edits {
		if !slices.Contains(edits[:i], e) {
			fix.TextEdits = append(fix.TextEdits, analysis.TextEdit{Pos: positions.Pos(e.Start), End: positions.Pos(e.End), NewText: []byte(e.Text)})
		}
	}
	return []analysis.SuggestedFix{fix}
}

// Guesses returns the different patches that a function writes, with Direct and without. If there is none,
// the error says why.
func (f File) Guesses(write func(File) ([]Edit, error)) (patches [][]Edit, err error) {
	for _, f.Direct = range []bool{false, true} {
		edits, failure := write(f)
		err = cmp.Or(err, failure)
		if failure == nil && !slices.ContainsFunc(patches, func(other []Edit) bool { return slices.Equal(other, edits) }) {
			patches = append(patches, edits)
		}
	}
	if patches != nil {
		return patches, nil
	}
	return nil, err
}

// patch is one that is being written.
type patch struct {
	File
	edits []Edit
}

func (f File) begin() *patch { return &patch{File: f} }

func (f File) offset(pos token.Pos) int { return f.Fset.File(f.Tree.Pos()).Offset(pos) }

// Line returns the line of a position.
func (f File) Line(pos token.Pos) int { return f.Fset.PositionFor(pos, false).Line }

func (f File) source(node ast.Node) string { return f.Text[f.offset(node.Pos()):f.offset(node.End())] }

func (f File) sources(nodes []ast.Expr) (texts []string) {
	for _, node := range nodes {
		texts = append(texts, f.source(node))
	}
	return texts
}

func (p *patch) replace(node ast.Node, text string) {
	p.edits = append(p.edits, Edit{p.offset(node.Pos()), p.offset(node.End()), text})
}

func (p *patch) insert(at int, text string) { p.edits = append(p.edits, Edit{at, at, text}) }

// span returns the bytes of a statement with the comments that are directly above it and beside it.
// If it has its lines to itself, those are taken whole.
func (f File) span(s ast.Stmt) (start, end int) {
	first, last := s.Pos(), s.End()
	for _, group := range slices.Backward(f.Tree.Comments) {
		if f.Line(group.End()) == f.Line(first)-1 && f.startsItsLine(group.Pos()) {
			first = group.Pos()
		}
		if f.Line(group.Pos()) == f.Line(s.End()) && group.Pos() >= s.End() && f.blank(s.End(), group.Pos()) {
			last = group.List[0].End()
		}
	}
	start, end = f.offset(first), f.offset(last)
	rest, _, _ := strings.Cut(f.Text[end:], "\n")
	if !f.startsItsLine(first) || strings.TrimSpace(rest) != "" {
		return f.offset(s.Pos()), f.offset(s.End())
	}
	return strings.LastIndexByte(f.Text[:start], '\n') + 1, min(end+len(rest)+1, len(f.Text))
}

func (f File) blank(from, to token.Pos) bool {
	return strings.TrimSpace(f.Text[f.offset(from):f.offset(to)]) == ""
}

func (f File) startsItsLine(pos token.Pos) bool {
	before := f.Text[:f.offset(pos)]
	return strings.TrimSpace(before[strings.LastIndexByte(before, '\n')+1:]) == ""
}

// take returns the text of a change's statements with their comments, and removes those that aren't copied.
func (p *patch) take(c *change) (text string) {
	for _, s := range c.moved {
		start, end := p.span(s)
		if !slices.Contains(c.copied, s) {
			p.edits = append(p.edits, Edit{Start: start, End: end})
		}
		text += strings.TrimSpace(p.Text[start:end]) + "\n"
	}
	return text
}

// edited returns the text from start to end, after those edits inside it.
func (f File) edited(start, end int, edits []Edit) string {
	text := f.Text[start:end]
	for _, e := range slices.SortedFunc(slices.Values(edits), func(a, b Edit) int { return cmp.Or(b.Start-a.Start, b.End-a.End) }) {
		text = text[:e.Start-start] + e.Text + text[e.End-start:]
	}
	return text
}

// lookup returns what a name means at a position, or nil.
func (f File) lookup(name string, at token.Pos) types.Object {
	_, object := f.Types.Scope().Innermost(at).LookupParent(name, at)
	return object
}

// visible reports whether every variable that a node names means the same at another position.
func (f File) visible(node ast.Node, at token.Pos) bool {
	for name, v := range f.Uses(node) {
		foreign := v.Pkg() != f.Types
		if !foreign && !typed.Within(v.Pos(), node) && f.lookup(name.Name, at) != v {
			return false
		}
	}
	return true
}

// imported returns the prefix under which the file has a package at a position, such as "retry.".
func (f File) imported(importPath string, at token.Pos) (prefix string, found bool) {
	for _, spec := range f.Tree.Imports {
		name := f.Info.PkgNameOf(spec)
		switch {
		case name == nil || name.Imported().Path() != importPath || name.Name() == "_":
		case name.Name() == ".":
			return "", true
		case f.lookup(name.Name(), at) == name:
			return name.Name() + ".", true
		}
	}
	return "", false
}

// use returns the prefix for a package, and imports it if need be.
func (p *patch) use(importPath string, at token.Pos) string {
	return p.useAs(path.Base(importPath), importPath, at)
}

func (p *patch) useAs(name, importPath string, at token.Pos) string {
	if prefix, found := p.imported(importPath, at); found {
		return prefix
	}
	for p.lookup(name, at) != nil {
		name = "k8s" + name
	}
	line := strconv.Quote(importPath)
	if name != path.Base(importPath) {
		line = name + " " + line
	}
	p.addImport(importPath, line)
	return name + "."
}

// addImport puts it beside the import whose path is most like it.
func (p *patch) addImport(importPath, line string) {
	isStandard := func(path string) bool { return !strings.Contains(strings.Split(path, "/")[0], ".") }
	// A project mostly keeps its own packages in a group of their own.
	own := strings.SplitAfterN(p.Types.Path(), "/", 3)
	isOwn := func(path string) bool { return len(own) == 3 && strings.HasPrefix(path, own[0]+own[1]) }
	var nearest *ast.ImportSpec
	best := -1
	for _, spec := range p.Tree.Imports {
		other, _ := strconv.Unquote(spec.Path.Value)
		likeness := 0
		if isStandard(other) == isStandard(importPath) {
			likeness = 3 * len(importPath) // more than all else together
		}
		if isOwn(other) == isOwn(importPath) {
			likeness += strings.Count(importPath, "/") + 2 // more than all that follows
		}
		if strings.Contains(other, "k8s.io/") && strings.Contains(importPath, "k8s.io/") {
			likeness++
		}
		for i := 0; i < min(len(other), len(importPath)) && other[i] == importPath[i]; i++ {
			likeness += strings.Count(other[i:i+1], "/")
		}
		if likeness > best && p.Parent(spec).(*ast.GenDecl).Lparen.IsValid() {
			nearest, best = spec, likeness
		}
	}
	if nearest == nil {
		p.insert(p.offset(p.Tree.Name.End()), "\n\nimport "+line)
		return
	}
	// The first import of its sort begins a group, as goimports would have it.
	other, _ := strconv.Unquote(nearest.Path.Value)
	block := p.Parent(nearest).(*ast.GenDecl)
	switch {
	case isStandard(importPath) && !isStandard(other):
		p.insert(p.offset(block.Lparen)+1, "\n\t"+line+"\n")
		return
	case !isStandard(importPath) && isStandard(other):
		p.insert(p.offset(block.Rparen), "\n\t"+line+"\n")
		return
	}
	start := p.offset(nearest.Pos())
	if nearest.Doc != nil {
		start = p.offset(nearest.Doc.Pos())
	}
	p.insert(start, line+"\n\t")
}

// typeName spells a type as the file can at a position.
func (p *patch) typeName(t types.Type, at token.Pos) string {
	return types.TypeString(t, func(other *types.Package) string {
		if other == p.Types {
			return ""
		}
		return strings.TrimSuffix(p.useAs(importName(other), other.Path(), at), ".")
	})
}

var apiVersion = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)

// importName is such as "corev1" for a package that is named after its version.
func importName(pkg *types.Package) string {
	if group := path.Base(path.Dir(pkg.Path())); apiVersion.MatchString(pkg.Name()) && token.IsIdentifier(group) {
		return group + pkg.Name()
	}
	return pkg.Name()
}

// freeName returns a name that none of the nodes has.
func freeName(name string, nodes ...ast.Node) string {
	for _, node := range nodes {
		for other := range typed.All[*ast.Ident](node) {
			if other.Name == name {
				return freeName(name+"2", nodes...)
			}
		}
	}
	return name
}

// statementOf returns the statement of a block that holds a node, or nil.
func (f File) statementOf(node ast.Node) ast.Stmt {
	for ; node != nil; node = f.Parent(node) {
		if s, ok := node.(ast.Stmt); ok && slices.Contains(listOf(f.Parent(node)), s) {
			return s
		}
	}
	return nil
}

func listOf(node ast.Node) []ast.Stmt {
	switch node := node.(type) {
	case *ast.BlockStmt:
		return node.List
	case *ast.CaseClause:
		return node.Body
	case *ast.CommClause:
		return node.Body
	}
	return nil
}

func nodesOf(statements []ast.Stmt) (nodes []ast.Node) {
	for _, s := range statements {
		nodes = append(nodes, s)
	}
	return nodes
}

// cannot returns the reason for leaving code alone, with the line that it is about.
func (f File) cannot(node ast.Node, reason string, args ...any) error {
	return fmt.Errorf("line %d %s", f.Line(node.Pos()), fmt.Sprintf(reason, args...))
}
