package statement

import (
	"github.com/pingcap/tidb/pkg/parser/ast"
)

// readWrite finds the tables that a write may have changed.
func (s *Statement) readWrite(all tokens) {
	rest := all
	switch {
	case rest.take("INSERT"), rest.take("REPLACE"):
		for rest.at("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO") {
			rest.word()
		}
		s.add(rest.name(s.database), Written)
	case rest.take("LOAD") && rest.skipPast("TABLE"):
		s.add(rest.name(s.database), Written)
	case rest.take("SELECT"), rest.take("DO"):
		// This is how the call of a function that writes is logged, and it may write anything.
		s.add(Name{Database: rest.name(s.database).Database}, Written)
	default:
		s.readUpdateOrDelete(all)
	}
}

func (s *Statement) readUpdateOrDelete(all tokens) {
	switch parsed, _ := s.parse(all.String()); parsed := parsed.(type) {
	case *ast.UpdateStmt:
		s.addJoined(parsed.TableRefs.TableRefs)
	case *ast.DeleteStmt:
		s.addJoined(parsed.TableRefs.TableRefs)
	default: // any name in it may be a table
		for rest := all; len(rest) > 0; {
			if name := rest.name(s.database); name.Table != "" {
				s.Effects = append(s.Effects, Effect{name, Written})
			}
		}
	}
}

func (s *Statement) addJoined(source ast.ResultSetNode) {
	switch source := source.(type) {
	case *ast.Join:
		s.addJoined(source.Left)
		s.addJoined(source.Right)
	case *ast.TableSource:
		s.addJoined(source.Source)
	case *ast.TableName:
		name := Name{source.Schema.O, source.Name.O}
		if name.Database == "" {
			name.Database = s.database
		}
		s.add(name, Written)
	}
}
