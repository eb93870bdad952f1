// Java's collections. A map is an object that keeps its keys in the order they
// came, and a list is an ordinary array, so both are results as they stand.
(function (newMap) {
  const has = (map, key) => Object.hasOwn(map, key);
  const read = (map, key) => (has(map, key) ? map[key] ?? null : null);
  const write = (map, key, value) =>
    Object.defineProperty(map, key, { value, writable: true, enumerable: true, configurable: true });
  const same = (a, b) => a === b || (a instanceof Date && b instanceof Date && +a === +b);

  const mapMethods = {
    put(key, value) {
      const old = read(this, key);
      write(this, key, value);
      return old;
    },
    putAll(other) {
      for (const key of Object.keys(other)) write(this, key, other[key]);
    },
    get(key) { return read(this, key); },
    getOrDefault(key, fallback) { return has(this, key) ? this[key] : fallback; },
    remove(key) {
      const old = read(this, key);
      delete this[key];
      return old;
    },
    containsKey(key) { return has(this, key); },
    keySet() { return Object.keys(this); },
    values() { return Object.values(this); },
    entrySet() {
      return Object.entries(this).map(([key, value]) => ({ getKey: () => key, getValue: () => value }));
    },
    size() { return Object.keys(this).length; },
    isEmpty() { return Object.keys(this).length === 0; },
    clear() {
      for (const key of Object.keys(this)) delete this[key];
    },
  };

  function checked(index, count) {
    if (Number.isInteger(index) && index >= 0 && index < count) return index;
    throw new RangeError(`index ${index} is outside the list`);
  }

  const listMethods = {
    add(...args) {
      if (args.length > 1) this.splice(checked(args[0], this.length + 1), 0, args[1]);
      else this.push(args[0]);
      return true;
    },
    addAll(other) {
      const elements = [...other];
      for (const element of elements) this.push(element);
      return elements.length > 0;
    },
    get(index) { return this[checked(index, this.length)]; },
    set(index, element) { return this.splice(checked(index, this.length), 1, element)[0]; },
    remove(indexOrElement) {
      if (typeof indexOrElement === "number") return this.splice(checked(indexOrElement, this.length), 1)[0];
      const index = this.findIndex((element) => same(element, indexOrElement));
      if (index >= 0) this.splice(index, 1);
      return index >= 0;
    },
    contains(wanted) { return this.some((element) => same(element, wanted)); },
    size() { return this.length; },
    isEmpty() { return this.length === 0; },
    clear() { this.length = 0; },
    toArray() { return this.slice(); },
  };

  function install(prototype, methods) {
    for (const [name, value] of Object.entries(methods)) {
      Object.defineProperty(prototype, name, { value, writable: true, configurable: true });
    }
  }

  // As in Java, a number given to either constructor is only a capacity.
  function HashMap(from) {
    const map = Object.setPrototypeOf(newMap(), HashMap.prototype);
    if (from instanceof Object) mapMethods.putAll.call(map, from);
    return map;
  }
  function ArrayList(from) { return from instanceof Object ? [...from] : []; }
  ArrayList.prototype = Array.prototype;
  install(HashMap.prototype, mapMethods);
  install(Array.prototype, listMethods);

  function family(value) {
    if (value instanceof Date) return "date";
    return typeof value === "bigint" ? "number" : typeof value;
  }
  function naturalOrder(a, b) {
    if (family(a) !== family(b) || family(a) === "object") {
      throw new TypeError("Collections.sort needs a comparator, unless all are numbers, texts, dates or booleans");
    }
    return a < b ? -1 : a > b ? 1 : 0;
  }

  const Collections = {
    sort(list, comparator) { list.sort(comparator ?? naturalOrder); },
    emptyList: () => Object.freeze([]),
    emptySet: () => Object.freeze([]),
  };

  return { HashMap, LinkedHashMap: HashMap, ArrayList, Collections, mapMethods };
})
