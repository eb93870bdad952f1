package demo

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// generator makes rows. References are drawn from ids up to its counts.
type generator struct {
	*rand.Rand
	customers, products, sellers int64
}

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func (g *generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) idUpTo(last int64) int64 { return 1 + g.Int64N(max(last, 1)) }

// money is text, so that no amount passes through a float.
func money(cents int64) string { return fmt.Sprintf("%d.%02d", cents/100, cents%100) }

// timeAfter is some hours after an order was placed. Orders come a few minutes apart.
func timeAfter(order int64, hours int) string {
	opening := time.Date(2025, time.January, 1, 8, 0, 0, 0, time.UTC)
	return opening.Add(time.Duration(order)*197*time.Second + time.Duration(hours)*time.Hour).Format(time.DateTime)
}

// address is a zip code prefix, a city and its state.
func (g *generator) address() row {
	places := [][3]string{
		{"01", "São Paulo", "SP"}, {"13", "Campinas", "SP"}, {"20", "Rio de Janeiro", "RJ"}, {"30", "Belo Horizonte", "MG"},
		{"40", "Salvador", "BA"}, {"50", "Recife", "PE"}, {"66", "Belém", "PA"}, {"70", "Brasília", "DF"}, {"80", "Curitiba", "PR"},
	}
	place := places[g.IntN(len(places))]
	return row{fmt.Sprintf("%s%03d", place[0], g.IntN(1000)), place[1], place[2]}
}

func (g *generator) tier() string { return g.oneOf("basic", "basic", "basic", "silver", "gold") }

func (g *generator) customer(id int64) row { return append(append(row{id}, g.address()...), g.tier()) }

func (g *generator) seller(id int64) row { return append(row{id}, g.address()...) }

func (g *generator) product(id int64) row {
	goods := [][2]string{
		{"kettle", "kitchen"}, {"frying pan", "kitchen"}, {"desk lamp", "furniture"}, {"bookshelf", "furniture"},
		{"headphones", "electronics"}, {"keyboard", "electronics"}, {"backpack", "outdoors"}, {"tent", "outdoors"},
	}
	good := goods[g.IntN(len(goods))]
	return row{id, g.oneOf("compact", "classic", "sturdy", "light", "large") + " " + good[0], good[1], g.weight()}
}

func (g *generator) weight() int64 { return 100 + 50*g.Int64N(100) }

func (g *generator) price() int64 { return 490 + 100*g.Int64N(200) }

func (g *generator) item(order, number int64) (item row, cents int64) {
	price, freight := g.price(), 300+g.Int64N(2000)
	return row{order, number, g.idUpTo(g.products), g.idUpTo(g.sellers), money(price), money(freight)}, price + freight
}

func (g *generator) payment(order, number, cents int64) row {
	kind, installments := g.oneOf("credit_card", "credit_card", "debit_card", "bank_slip", "voucher"), int64(1)
	if kind == "credit_card" {
		installments += g.Int64N(6)
	}
	return row{order, number, kind, installments, money(cents)}
}

// order makes an order with its items and, unless it is only "created", the payments for them.
func (g *generator) order(id int64, status string) (order row, items, payments []row) {
	var total int64
	for number := range 1 + g.Int64N(3) {
		item, cents := g.item(id, number+1)
		items, total = append(items, item), total+cents
	}
	var approved, shipped, delivered, note any
	switch status {
	case "delivered":
		delivered = timeAfter(id, 72+g.IntN(120))
		fallthrough
	case "shipped":
		shipped = timeAfter(id, 24+g.IntN(24))
		fallthrough
	case "approved", "canceled":
		approved = timeAfter(id, 1)
		payments = []row{g.payment(id, 1, total)}
		if g.IntN(5) == 0 {
			payments = []row{g.payment(id, 1, total/4), g.payment(id, 2, total-total/4)}
		}
	}
	if g.IntN(4) == 0 {
		note = g.oneOf("gift wrap", "leave at the door", "call before delivery", "no paper invoice")
	}
	order = row{
		id, g.idUpTo(g.customers), status, timeAfter(id, 0), approved, shipped, delivered, timeAfter(id, 7*24),
		g.oneOf("web", "web", "app", "phone"), note,
	}
	return order, items, payments
}
