// The options of the conversions between images and tensors.

export type ImageFormat = "RGB" | "RGBA" | "BGR" | "RBG";
export type ImageTensorLayout = "NHWC" | "NCHW";
type PerChannel = number | readonly number[];

export interface OptionsNormalizationParameters {
  /** An element is `(pixel + bias) / mean`, by default with 0 and 255. */
  norm?: { bias?: PerChannel; mean?: PerChannel };
}

export interface TensorFromImageDataOptions extends OptionsNormalizationParameters {
  resizedHeight?: number;
  resizedWidth?: number;
  tensorFormat?: ImageFormat;
  tensorLayout?: ImageTensorLayout;
  dataType?: "float32" | "uint8";
}
export type TensorFromImageElementOptions = TensorFromImageDataOptions;
export type TensorFromImageBitmapOptions = TensorFromImageDataOptions;
export type TensorFromUrlOptions = TensorFromImageDataOptions;

export interface TensorToImageDataOptions extends OptionsNormalizationParameters {
  format?: ImageFormat;
  tensorLayout?: ImageTensorLayout;
}
export type TensorToDataUrlOptions = TensorToImageDataOptions;
