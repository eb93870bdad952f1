// MapUtil. A dotted path leads through objects, and through each object of an array.
(function (deepCloneMap) {
  const tagOf = (value) => Object.prototype.toString.call(value);
  const isMap = (value) => tagOf(value) === "[object Object]";
  const write = (map, key, value) =>
    Object.defineProperty(map, key, { value, writable: true, enumerable: true, configurable: true });

  // A name may itself hold dots, so the longest one that starts the path wins.
  function cut(map, path) {
    let name = `${path}`;
    while (name.includes(".") && !Object.hasOwn(map, name)) name = name.slice(0, name.lastIndexOf("."));
    return [name, `${path}`.slice(name.length + 1)];
  }

  function getValueByKey(map, path) {
    if (Array.isArray(map)) return map.map((element) => getValueByKey(element, path));
    if (!isMap(map)) return null;
    const [name, rest] = cut(map, path);
    const value = Object.hasOwn(map, name) ? map[name] ?? null : null;
    return rest ? getValueByKey(value, rest) : value;
  }

  function containsKey(map, path) {
    if (Array.isArray(map)) return map.some((element) => containsKey(element, path));
    if (!isMap(map)) return false;
    const [name, rest] = cut(map, path);
    return Object.hasOwn(map, name) && (!rest || containsKey(map[name], rest));
  }

  function putValueInMap(map, path, value) {
    if (Array.isArray(map)) return map.forEach((element) => putValueInMap(element, path, value));
    if (!isMap(map)) throw new TypeError(`MapUtil.putValueInMap: cannot put "${path}" in a value that is no object`);
    const [name, rest] = cut(map, path);
    if (!rest) return void write(map, name, value);
    if (!Object.hasOwn(map, name) || map[name] == null) write(map, name, {});
    putValueInMap(map[name], rest, value);
  }

  function removeValueByKey(map, path) {
    if (Array.isArray(map)) return map.forEach((element) => removeValueByKey(element, path));
    if (!isMap(map)) return;
    const [name, rest] = cut(map, path);
    if (!rest) delete map[name];
    else if (Object.hasOwn(map, name)) removeValueByKey(map[name], rest);
  }

  function recursiveFlatMap(map, into = {}, prefix = "") {
    for (const [key, value] of Object.entries(map ?? {})) {
      const path = prefix ? `${prefix}.${key}` : key;
      if (isMap(value) && Object.keys(value).length > 0) recursiveFlatMap(value, into, path);
      else write(into, path, value);
    }
    return into;
  }

  return {
    getValueByKey, containsKey, putValueInMap, removeValueByKey, recursiveFlatMap,
    deepCloneMap: (map, into) => (into ? Object.assign(into, deepCloneMap(map)) : deepCloneMap(map)),
  };
})
