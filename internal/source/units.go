package source

import (
	"fmt"
	"go/ast"
	"go/scanner"
	"go/token"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/gotest"
)

// tokens returns those of a stretch of a file, without what formatting changes. Of comments, only directives count.
func (c *Code) tokens(name string, from, to token.Pos, without []Block) (all []string) {
	text, positions := c.file(name).text, c.positions.File(from)
	start := positions.Offset(from)
	var s scanner.Scanner
	part := token.NewFileSet().AddFile(name, -1, positions.Offset(to)-start)
	s.Init(part, []byte(text[start:positions.Offset(to)]), nil, scanner.ScanComments)
	for pos, kind, literal := s.Scan(); kind != token.EOF; pos, kind, literal = s.Scan() {
		at := from + token.Pos(part.Offset(pos))
		switch {
		case kind == token.SEMICOLON || kind == token.COMMA:
		case kind == token.COMMENT && !strings.Contains(literal, "flakekit:") && !strings.HasPrefix(literal, "//go:"):
		case slices.ContainsFunc(without, func(b Block) bool { return b.from <= at && at < b.to }):
		case literal != "":
			all = append(all, strings.ReplaceAll(literal, "\r", ""))
		default:
			all = append(all, kind.String())
		}
	}
	return all
}

// Unit is a top-level declaration or a block, without the blocks inside it.
type Unit struct {
	// Block is nil for a declaration.
	Block *Block
	// Names are those that a declaration gives. A method has its type's too.
	Names  []string
	Tokens []string
}

// Units returns a file's, apart from its imports.
func (c *Code) Units(name string) (units []Unit) {
	blocks := c.Blocks(name)
	inside := func(from, to token.Pos) []Block {
		return slices.DeleteFunc(slices.Clone(blocks), func(b Block) bool { return b.from < from || b.to > to || b.from == from && b.to == to })
	}
	for i, b := range blocks {
		units = append(units, Unit{Block: &blocks[i], Tokens: c.tokens(name, b.from, b.to, inside(b.from, b.to))})
	}
	add := func(node ast.Node, names ...string) {
		if !slices.ContainsFunc(blocks, func(b Block) bool { return b.from == node.Pos() }) {
			units = append(units, Unit{Names: names, Tokens: c.tokens(name, node.Pos(), node.End(), inside(node.Pos(), node.End()))})
		}
	}
	for _, declaration := range c.file(name).tree.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			add(d, append(identifiers(d.Recv), d.Name.Name)...)
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				if values, ok := spec.(*ast.ValueSpec); ok {
					var names []string
					for _, name := range values.Names {
						names = append(names, name.Name)
					}
					add(spec, names...)
				} else if named, ok := spec.(*ast.TypeSpec); ok {
					add(spec, named.Name.Name)
				}
			}
		}
	}
	return units
}

// identifiers returns those in the type of a receiver, which may be nil.
func identifiers(receiver *ast.FieldList) (names []string) {
	if receiver == nil || len(receiver.List) == 0 {
		return nil
	}
	for node := range ast.Preorder(receiver.List[0].Type) {
		if name, ok := node.(*ast.Ident); ok {
			names = append(names, name.Name)
		}
	}
	return names
}

// Identity describes the statement on a file:line in a way that moving and formatting don't change: by
// its function or test, its text, and how many with that text come before it there.
func (c *Code) Identity(location string) string {
	name, line := gotest.SplitLocation(location)
	own := c.statement(location)
	if own == nil {
		return name
	}
	around, where := c.around(location)[0], ""
	from, to := around.Pos(), around.End()
	if function, ok := around.(*ast.FuncDecl); ok {
		where = strings.Join(append(identifiers(function.Recv), function.Name.Name), ".")
	}
	blocks := c.Blocks(name)
	for _, b := range blocks {
		if b.Holds(line) {
			from, to, where = b.from, b.to, strings.Join(b.Texts, "/")
		}
	}
	text := func(s ast.Stmt) string {
		end := s.End()
		if branch, ok := s.(*ast.IfStmt); ok {
			end = branch.Body.Lbrace
		}
		return strings.Join(slices.DeleteFunc(c.tokens(name, s.Pos(), end, nil), func(t string) bool { return strings.HasPrefix(t, "//") }), " ")
	}
	earlier := 0
	for node := range ast.Preorder(around) {
		s, ok := node.(ast.Stmt)
		inOther := func(b Block) bool { return b.from > from && b.from <= s.Pos() && s.Pos() < b.to }
		if ok && from <= s.Pos() && s.Pos() < min(own.Pos(), to) && !slices.ContainsFunc(blocks, inOther) && text(s) == text(own) {
			earlier++
		}
	}
	return fmt.Sprintf("%q %q %d", where, text(own), earlier)
}
