package mongodb

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestDecimalsConvertAsTheDriverDoes(t *testing.T) {
	texts := []string{"0", "-0.00", "9999999999999999999", "0.0000000000000000001", "1E+3", "-1.5e-7", "NaN", "-Infinity", "1E+9999", "+5"}
	random := rand.New(rand.NewPCG(1, 2))
	digits := func() string { return strconv.FormatUint(random.Uint64()>>random.IntN(64), 10) }
	for range 2000 {
		texts = append(texts, digits(), "-"+digits()+"."+digits(), "0.00"+digits())
	}
	for _, text := range texts {
		want, err := bson.ParseDecimal128(text)
		if got, ok := toDecimal128(text); ok != (err == nil) || ok && got != want {
			t.Fatalf("%s gave %v, %t; want %v, %v", text, got, ok, want, err)
		}
	}
}
