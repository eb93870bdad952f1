CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, city TEXT NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, status TEXT NOT NULL, cents INTEGER NOT NULL);
INSERT INTO customers VALUES (1, 'Ada', 'Linz'), (2, 'Grace', 'Porto');
INSERT INTO orders VALUES (1, 1, 'paid', 1990), (2, 2, 'paid', 25000), (3, 1, 'open', 500);
