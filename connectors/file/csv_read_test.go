package file

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	c "tap/connectors"
	"tap/internal/expect"
)

const cleanCSV = `id,zip,name,price,active,added
1,01234,Café,1234.50,true,2024-01-31
2,10115,Nut,-0.25,false,2024-02-05
`

func TestCSVAsPeopleSaveItReadsLikeTheCleanFile(t *testing.T) {
	const want = `id:int zip:text name:text price:decimal active:bool added:date [1,"01234","Café",1234.50,true,"2024-01-31"] [2,"10115","Nut",-0.25,false,"2024-02-05"]`
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanCSV) }
	header, _, _ := strings.Cut(cleanCSV, "\n")
	utf16 := "\xff\xfe"
	for _, r := range with(",", "\t") {
		utf16 += string([]byte{byte(r), 0})
	}
	for name, test := range map[string]struct {
		content string
		options c.Options
	}{
		"clean":                {content: cleanCSV},
		"CRLF":                 {content: with("\n", "\r\n")},
		"CR":                   {content: with("\n", "\r")},
		"no final line end":    {content: strings.TrimSpace(cleanCSV)},
		"byte-order mark":      {content: byteOrderMark + cleanCSV},
		"UTF-16 with tabs":     {content: utf16},
		"windows-1252":         {with("é", "\xe9"), c.Options{"encoding": "latin1"}},
		"semicolons":           {content: with(",", ";")},
		"bars":                 {content: with(",", "|")},
		"stated delimiter":     {with(",", "^"), c.Options{"delimiter": "^"}},
		"sep line":             {content: "sep=;\n" + with(",", ";")},
		"spaces":               {content: with(",", " , ")},
		"all quoted":           {content: strings.TrimSuffix(`"`+with(",", `","`, "\n", "\"\n\""), `"`)},
		"trailing separator":   {content: with("\n", ",\n")},
		"empty rows":           {content: with("\n", "\n\n  \n,,,,,\n")},
		"title":                {content: "Price list\n" + cleanCSV},
		"padded title":         {content: "Price list,,,,,\n,,,,,\n" + cleanCSV},
		"quote in title":       {content: "\"Best\" prices\n" + cleanCSV},
		"commas in title":      {content: "Prices, north\nMarch, 2024\n\n" + with(",", ";", ".", ",")},
		"details":              {content: "Account,1234\nMade,2024-03-01\n\n" + cleanCSV},
		"comments":             {content: "# made today, by hand\n" + cleanCSV},
		"group names":          {content: "Item,,,Sales,,\n" + cleanCSV},
		"stated header line":   {"a,b,c,d,e,f\n" + cleanCSV, c.Options{"header_line": "2"}},
		"footer":               {cleanCSV + "Total,,,1234.25,,\nAll prices net\n", c.Options{"footer_rows": "2"}},
		"joined files":         {content: with("\n2,", "\n"+byteOrderMark+header+"\n2,")},
		"stated letter case":   {with("id,zip", "ID,Zip"), c.Options{"key_properties": `["id"]`, "types": `{"zip": "text"}`}},
		"boolean case":         {content: with("true", "TRUE", "false", "False")},
		"stated yes and no":    {with("true", "Yes", "false", "n"), c.Options{"tables": `{"t": {"types": {"active": "Boolean"}}}`}},
		"decimal comma":        {content: with(",", ";", "1234.", "1.234,", ".", ",")},
		"thousands commas":     {content: with("1234.50", `"1,234.50"`)},
		"thousands spaces":     {content: with(",", ";", "1234.", "1\u00a0234,", ".", ",")},
		"exponents":            {content: with("1234.50", "1.23450E+03", "0.25", "2.5e-1")},
		"brackets":             {content: with("-0.25", "(0.25)")},
		"trailing minus":       {content: with("-0.25", "0.25-")},
		"typographic":          {content: with("-0.25", "\u22120.25", "1234.50", "１２３４．５０")},
		"stated with currency": {with("1234.50", "$1234.50", "-0.25", "-$0.25"), c.Options{"types": `{"price": "decimal"}`}},
		"day first":            {content: with("2024-01-31", "31.01.2024", "2024-02-05", "05.02.2024")},
		"month first":          {content: with("2024-01-31", "1/31/2024", "2024-02-05", "2/5/2024")},
		"month names":          {content: with("2024-01-31", "31 JAN 2024", "2024-02-05", `"February 5, 2024"`)},
		"stated short years":   {with("2024-01-31", "31/01/24", "2024-02-05", "5-Feb-24"), c.Options{"date_format": "%d/%m/%y"}},
		"stated compact dates": {with("2024-01-31", "20240131", "2024-02-05", "20240205"), c.Options{"types": `{"added": "date"}`}},
	} {
		t.Run(name, func(t *testing.T) { expectTable(t, withFile(t, CSV(), test.content, test.options), want) })
	}
}

func TestCSVValuesKeepTheirMeaning(t *testing.T) {
	for _, test := range []struct {
		content, want string
		options       c.Options
	}{
		{content: "a,b\n12345678901234567890,+4930123\n1,+4930124\n", want: `a:text b:text ["12345678901234567890","+4930123"] ["1","+4930124"]`},
		{content: "a,b,c,d\n12E3,1.2.10,10.100.200.100,555 123 456\n", want: `a:text b:text c:text d:text ["12E3","1.2.10","10.100.200.100","555 123 456"]`},
		{content: "a,b,c,d\nNO,(212),$5,2023-02-30\n", want: `a:text b:text c:text d:text ["NO","(212)","$5","2023-02-30"]`},
		{content: "a,b\n\"1,2\",0.12345678901234567890123\n", want: `a:text b:decimal ["1,2",0.12345678901234567890123]`},
		{content: "a,b\nx,1.234\n", want: `a:text b:decimal ["x",1.234]`},
		{content: "a;b\n1.234;0,5\n", want: `a:int b:decimal [1234,0.5]`},
		{"a;b\nx;1.234\n", `a:text b:int ["x",1234]`, c.Options{"decimal_mark": ","}},
		{content: "a,b\n01/02/2024,13/02/2024\n", want: `a:date b:date ["2024-02-01","2024-02-13"]`},
		{"a\n01/02/2024\n", `a:date ["2024-01-02"]`, c.Options{"date_format": "MM/dd/yyyy HH:mm"}},
		{content: "a\n2024-01-31\n1/31/2024 8:05 pm\n2024-01-31T01:02:03.000004\n", want: `a:datetime ["2024-01-31T00:00:00"] ["2024-01-31T20:05:00"] ["2024-01-31T01:02:03.000004"]`},
		{"a\n2024-01-31 08:00\n2024-01-31T08:00:00-05:00\n", `a:instant ["2024-01-31T07:00:00Z"] ["2024-01-31T13:00:00Z"]`, c.Options{"timezone": "Europe/Berlin"}},
		{content: "a,b,c\n,\"\",\"\"\nx,\" y\r\nz \",1\n5\" pipe,\"\"\"\",\n", want: `a:text b:text c:int [null,"",null] ["x"," y\r\nz ",1] ["5\" pipe","\"",null]`},
		{"a,b\nx,N/A\ny,2\n", `a:text b:int ["x",null] ["y",2]`, c.Options{"null_values": `["N/A"]`}},
		{"a,b,c\n007,\"[1]\",2.0\n", `a:int b:any c:float [7,[1],2.0]`, c.Options{"types": `{"a": "int", "b": "json", "c": "float"}`}},
		{"a,b\nShell,5\nTotal,6\n", `a:text b:int ["Shell",5] ["Total",6]`, c.Options{"footer_rows": "0"}},
		{"name\nSmith, Ann\nDoe, Jo\n", `name:text ["Smith, Ann"] ["Doe, Jo"]`, c.Options{"header_line": "1"}},
		{content: "note\nplain\na, b\nlast\n", want: `note:text ["plain"] ["a, b"] ["last"]`},
		{content: ",name\n0,x\n1,y\n", want: `column_1:int name:text [0,"x"] [1,"y"]`},
		{content: "land,2023,2024\nx,1,2\n", want: `land:text 2023:int 2024:int ["x",1,2]`},
		{content: "id,tags\n1,a|b|c\n2,d|e|f\n", want: `id:int tags:text [1,"a|b|c"] [2,"d|e|f"]`},
		{content: "id;ip;x\n1;10.100.200.201;0,5\n", want: `id:int ip:text x:decimal [1,"10.100.200.201",0.5]`},
		{"id;ip\n1;192.168.100.101\n2;0\n", `id:int ip:text [1,"192.168.100.101"] [2,"0"]`, c.Options{"decimal_mark": ","}},
		{content: "a;x\n10.100.200.201;0,5\n1.500;1\n", want: `a:int x:decimal [10100200201,0.5] [1500,1]`},
		{"a;x\n10.100.200.201;0,5\n", `a:int x:decimal [10100200201,0.5]`, c.Options{"types": `{"a": "int"}`}},
		{"title,,\na,b,c\nd,e,f\n", `title:text column_2:text column_3:text ["a","b","c"] ["d","e","f"]`, c.Options{"header_line": "1"}},
		{content: "Staff,,\n,,\na,b,c\nd,e,f\n", want: `a:text b:text c:text ["d","e","f"]`},
		{content: "Staff\na,b,c\nd,e,f\n", want: `a:text b:text c:text ["d","e","f"]`},
		{content: "Sales,,\nland,2023,2024\nx,1,2\n", want: `land:text 2023:int 2024:int ["x",1,2]`},
		{"a,b\n1,\x81\n", "a:int b:text [1,\"\ufffd\"]", c.Options{"encoding": "shift_jis"}},
		{content: "a,b\n", want: `a:text b:text`},
	} {
		expectTable(t, withFile(t, CSV(), test.content, test.options), test.want)
	}
}

func TestBadOrAmbiguousCSVNamesTheLineAndTheCause(t *testing.T) {
	for _, test := range []struct {
		content string
		options c.Options
		want    []string
	}{
		{"a,b\n\"x\ny\",1\n2,3,4\n", nil, []string{"line 4: the row has 3 cells", "2 columns"}},
		{"a,b\n1,2\n3\n4,5\n", nil, []string{"line 3: the row has 1 cells"}},
		{"a,b\n1,2,3\n4,5,6\n", nil, []string{"line 2: the row has 3 cells"}},
		{"a,b\n1,\"x\n2,y\n", nil, []string{"line 2: a quoted cell is never closed"}},
		{"a,b\n1,\"x\"y\n", nil, []string{"line 2: text follows the closing quote"}},
		{"a,b\n1,x\n2,caf\xe9\n", nil, []string{"line 3: the text is not valid utf-8", "option encoding"}},
		{"\x00a\x00,\x00b\x00\n", nil, []string{"line 1", "control character", "option encoding"}},
		{"title,,\na,b,c\nd,e,f\n", nil, []string{`line 1: "title,," could be a title, or a header`, "header_line to 2 for a title, and otherwise to 1"}},
		{"title,,\n\na,b,c\n\nd,e,f\n", nil, []string{"could be a title, or a header"}},
		{"name,,\nAnn,x,2023\nJo,y,2024\n", nil, []string{"could be a title, or a header"}},
		{"name,,\nAnn,x,N/A\nJo,y,6\n", nil, []string{"could be a title, or a header"}},
		{"a,b,,\nw,x,y,z\ns,t,u,v\n", nil, []string{"could be a title, or a header"}},
		{"a\x00,\x00b\x00\n\x00", nil, []string{"line 1", "utf-16le"}},
		{"a,b\nx,01/02/2024\n", nil, []string{`line 2: "01/02/2024" in column "b" is an ambiguous date`, "date_format"}},
		{"a,b\nx,31/01/24\n", nil, []string{"line 2", "year has two digits"}},
		{"a\n13/01/2024\n01/13/2024\n", nil, []string{"line 3", `differently from "13/01/2024" on line 2`}},
		{"a\n01/13/2024\n", c.Options{"date_format": "DD/MM/YYYY"}, []string{"line 2", "does not follow the option date_format"}},
		{"a;b\nx;1.234\n", nil, []string{`line 2: "1.234" in column "b" is an ambiguous number`, "decimal_mark"}},
		{"a,b\nx,\"1,234\"\n", nil, []string{"ambiguous number"}},
		{"a\n1\n1.5\n", c.Options{"types": `{"a": "int"}`}, []string{`line 3: "1.5" in column "a" is not a valid int`}},
		{"a\n45322\n", c.Options{"types": `{"a": "date"}`}, []string{"line 2", "serial number"}},
		{"zip\n1\n", c.Options{"types": `{"zipp": "text"}`}, []string{`no column "zipp"`, `did you mean "zip"`}},
		{"a\n1\n", c.Options{"key_properties": `["id"]`}, []string{`no column "id", which key_properties names`}},
		{"a;b\n1;2\n", c.Options{"delimiter": ","}, []string{"line 1", "option delimiter"}},
		{"a;b,c\nx;y,z\n", nil, []string{"could be separated by", "option delimiter"}},
		{"a,a\n1,2\n", nil, []string{`line 1: two columns are named "a"`}},
		{"a,,c\n1,2,3\n", nil, []string{"column 2 has values but no name"}},
		{"1,Bolt,0.25\n2,Nut,0.10\n", nil, []string{"line 1: want column names", "header_line"}},
		{"name\nSmith, Ann\nDoe, Jo\n", nil, []string{"could be a title"}},
		{"a,b\n,kg\nx,1\ny,2\n", nil, []string{"line 2: the row looks like units"}},
		{"a,b\nx,1\nTotal,1\n", nil, []string{"line 3: the last row looks like totals", "footer_rows"}},
		{"\n", nil, []string{"the file is empty"}},
		{strings.Repeat("a,", maxColumns+1), nil, []string{"limit of 16384 cells"}},
	} {
		d := withFile(t, CSV(), test.content, test.options)
		_, err := show(t, d)
		expect.Error(t, err, append(test.want, pathOf(d))...)
	}
}

func TestALateValueDecidesTheTypeAndIsLogged(t *testing.T) {
	var log strings.Builder
	d, err := dial(CSV(), t.TempDir(), nil, &log)
	expect.NoError(t, err)
	put(t, d, "a,b,c,d\n"+strings.Repeat("1,2,3,$4\n", 5000)+"1.5,007,n/a,$4\n")
	got, err := show(t, d)
	if want := `a:decimal b:text c:text d:text [1,"2","3","$4"]`; err != nil || !strings.HasPrefix(got, want) {
		t.Errorf("got %.80s, %v; want %s", got, err, want)
	}
	expect.Error(t, errors.New(log.String()), "column=c line=5002", "currency symbols")
}

func TestAFileSavedAgainKeepsItsColumnsWhileItFitsThem(t *testing.T) {
	d := withFile(t, CSV(), "id,zip,price,later\n1,007,0.5,\n", nil)
	table, err := d.Describe(t.Context(), "t")
	expect.NoError(t, err)
	put(t, d, "PRICE;later;id;zip\n2;;1;100\n")
	rows, err := scan(t, d, table)
	expect.NoError(t, err)
	if fmt.Sprint(rows) != `[{"id":1,"zip":"100","price":2,"later":null}]` || rows[0].Get("price").Kind() != c.KindDecimal {
		t.Errorf("got %v", rows)
	}
	for content, want := range map[string]string{
		"id,zip,price\n1,1,1\n":                   "they are now id, zip, price",
		"id,zip,cost,later\n1,1,1,\n":             "they are now id, zip, cost",
		"id,zip,price,later\n1,1,1,\n2,1,free,\n": `"price" was decimal and is now text, because of "free" on line 3`,
		"id,zip,price,later\n1,1,1,25\n":          `"later" was text and is now int`,
	} {
		put(t, d, content)
		if rows, err = scan(t, d, table); !errors.Is(err, c.ErrSchemaChanged) || len(rows) > 0 {
			t.Errorf("%q: got %v, %v", content, rows, err)
		}
		expect.Error(t, err, want)
	}
}

func TestBadOptionsAreRefusedOnConnecting(t *testing.T) {
	for want, options := range map[string]c.Options{
		`did you mean "decimal"`:        {"types": `{"a": "decimel"}`},
		`"tables": {"t": {"types"`:      {"types": `{"t": {"a": "int"}}`},
		"want a list":                   {"key_properties": `{"a": 1}`},
		`"klingon" is unknown`:          {"encoding": "klingon"},
		"cannot separate cells":         {"delimiter": `"`},
		"want a format such as":         {"date_format": "MM/YYYY"},
		"want a number from 1":          {"header_line": "0"},
		`did you mean "delimiter"`:      {"tables": `{"t": {"delimeter": ";"}}`},
		"an option of the whole folder": {"tables": `{"t": {"path": "x"}}`},
		"is not a folder":               {"path": t.TempDir() + "/orders.csv"},
	} {
		_, err := dial(CSV(), t.TempDir(), options, io.Discard)
		expect.Error(t, err, want)
	}
}
